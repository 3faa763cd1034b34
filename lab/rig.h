// The lab's experiments are built from these.

#pragma once

#include "rig/call_filter.h"
#include "rig/cluster.h"
#include "rig/dice.h"
#include "rig/sandbox.h"

namespace clogfs::lab {

using rig::AllProcesses;
using rig::AppendToFile;
using rig::ChildrenOf;
using rig::ClogfsBinary;
using rig::Cluster;
using rig::ClusterUser;
using rig::Connection;
using rig::CrashBinary;
using rig::Dice;
using rig::Eventually;
using rig::GiveToClusterUser;
using rig::Installation;
using rig::KeepInMemory;
using rig::KillAndAwait;
using rig::KillProcessesOf;
using rig::KillTogether;
using rig::kPort;
using rig::kScratchPrefix;
using rig::Launch;
using rig::MakeClusterFolder;
using rig::Outcome;
using rig::OwnProgram;
using rig::Path;
using rig::Process;
using rig::ReadFile;
using rig::RequireLoopDevices;
using rig::RequireRootAndFuse;
using rig::Row;
using rig::Run;
using rig::RunInSandbox;
using rig::RunOrThrow;
using rig::Settings;
using rig::SqlError;
using rig::User;
using rig::WithForbidden;

}  // namespace clogfs::lab
