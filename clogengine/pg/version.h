#pragma once

#include <compare>
#include <string>

namespace clogfs {

// A major version of PostgreSQL, numbered as server_version_num / 100: 905 is 9.5, 1300 is 13.
struct PostgresVersion {
  int number = 0;

  auto operator<=>(const PostgresVersion&) const = default;

  // As PG_VERSION has it.
  std::string Name() const {
    const std::string first = std::to_string(number / 100);
    return number < 1000 ? first + "." + std::to_string(number % 100) : first;
  }
};

inline constexpr PostgresVersion kPostgres94{904};
inline constexpr PostgresVersion kPostgres95{905};
inline constexpr PostgresVersion kPostgres96{906};
inline constexpr PostgresVersion kPostgres10{1000};
inline constexpr PostgresVersion kPostgres11{1100};
inline constexpr PostgresVersion kPostgres12{1200};
inline constexpr PostgresVersion kPostgres13{1300};
inline constexpr PostgresVersion kPostgres14{1400};
inline constexpr PostgresVersion kPostgres15{1500};
inline constexpr PostgresVersion kPostgres16{1600};
inline constexpr PostgresVersion kPostgres17{1700};
inline constexpr PostgresVersion kPostgres18{1800};
inline constexpr PostgresVersion kPostgres19{1900};

}  // namespace clogfs
