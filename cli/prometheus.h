// A status report in Prometheus's text format. Names and labels are a promise to users.

#pragma once

#include <chrono>
#include <string>

#include "fusefs/ipc/channel.h"

namespace clogfs {

// Every sample has the label data_directory, so the files of several clusters can share a folder.
// A null `report` stands for one that could not be had. What is not known is left out.
std::string PrometheusText(const std::string& data_directory, const Json& report,
                           std::chrono::system_clock::time_point now);

// For the reports of check. One that has the key "error" stands for a check that failed.
std::string PrometheusTextOfChecks(const Json& reports, std::chrono::system_clock::time_point now);

}  // namespace clogfs
