// Turns the words that were given for an option into its value.

#pragma once

#include <string>
#include <vector>

#include "cli/command_line.h"

namespace clogfs {

// Throws a Problem of kind kUsage, with no hint, if the words do not suit the option.
void StoreValue(const Option& option, const std::vector<std::string>& words);

// The option's help, with its limits, in lines that fit beside its name.
std::string HelpOf(const Option& option);

}  // namespace clogfs
