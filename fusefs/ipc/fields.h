// Structs as JSON objects. A struct names its fields once, in a function beside it:
//
//   void Fields(Point& point, const auto& field) { field("x", point.x); field("y", point.y); }
//
// A reader skips the keys that it does not know, and leaves a field as it is if its key is absent.
#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "fusefs/ipc/channel.h"

namespace clogfs {

template <typename Value>
concept HasFields = requires(Value& value) {
  Fields(value, [](const char*, auto&) {});
};

template <typename Value>
concept Optional = std::same_as<Value, std::optional<typename Value::value_type>>;
template <typename Value>
concept Vector = std::same_as<Value, std::vector<typename Value::value_type>>;
template <typename Value>
concept Duration =
    std::same_as<Value, std::chrono::duration<typename Value::rep, typename Value::period>>;

// A Descriptor becomes its number, which is added to `descriptors`.
template <typename Value>
Json ToJson(const Value& value, std::vector<int>* descriptors = nullptr) {
  if constexpr (HasFields<Value>) {
    Json object = Json::object();
    Fields(const_cast<Value&>(value),
           [&](const char* name, const auto& field) { object[name] = ToJson(field, descriptors); });
    return object;
  } else if constexpr (Optional<Value>) {
    return value ? ToJson(*value, descriptors) : Json();
  } else if constexpr (Vector<Value>) {
    Json array = Json::array();
    for (const auto& element : value) array.push_back(ToJson(element, descriptors));
    return array;
  } else if constexpr (Duration<Value>) {
    return value.count();
  } else if constexpr (std::same_as<Value, Descriptor>) {
    if (value) descriptors->push_back(value.get());
    return value.get();
  } else {
    return value;
  }
}

template <typename Value>
void FromJson(const Json& json, Value& value) {
  if constexpr (HasFields<Value>) {
    Fields(value, [&](const char* name, auto& field) {
      if (json.contains(name)) FromJson(json.at(name), field);
    });
  } else if constexpr (Optional<Value>) {
    json.is_null() ? value.reset() : FromJson(json, value.emplace());
  } else if constexpr (Vector<Value>) {
    value.clear();
    for (const Json& element : json) FromJson(element, value.emplace_back());
  } else if constexpr (Duration<Value>) {
    value = Value(json.get<typename Value::rep>());
  } else if constexpr (std::same_as<Value, Descriptor>) {
    value = Descriptor(json.get<int>());
  } else {
    json.get_to(value);
  }
}

template <typename Value>
Value FromJson(const Json& json) {
  Value value;
  FromJson(json, value);
  return value;
}

}  // namespace clogfs
