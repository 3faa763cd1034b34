// Random transactions of every kind that the SLRUs record.

#pragma once

#include "lab/rig.h"

namespace clogfs::lab::rescues {

void MakeTables(const Cluster& cluster);

// What a reader sees. Reading it sets hint bits.
std::string DigestOfTables(const Cluster& cluster);

// Its transactions stay open between runs, and for as long as it lives.
class MixedLoad {
 public:
  MixedLoad(const Cluster& cluster, Dice& dice);

  void Run();

 private:
  struct Client {
    Connection session;
    bool open = false;
    int savepoints = 0;
  };

  void StepOrGiveUp(Client& client);
  void Step(Client& client);
  void End(Client& client);
  void EndAPreparedOne();
  void CommitFromAnOrigin();

  Dice& dice_;
  Connection control_;
  std::vector<Client> clients_;
};

}  // namespace clogfs::lab::rescues
