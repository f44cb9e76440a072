#include <gtest/gtest.h>
#include <pthread.h>
#include <unistd.h>

#include <filesystem>
#include <thread>

#include "rocesniff/host/mad_trace.h"
#include "rocesniff/host/process.h"
#include "rocesniff/host/qp_owners.h"

namespace rocesniff::host {
namespace {

OwnedQp qp_of(std::uint32_t pid, std::string command, std::uint32_t qp, std::optional<std::uint32_t> remote) {
  return {.device = "mlx5_0",
          .port = 1,
          .qp = qp,
          .remote_qp = remote,
          .owner = std::make_shared<Owner>(Owner{.pid = pid, .command = std::move(command)})};
}

TEST(OwnerTable, FindsByDevicePortAndNumber) {
  const OwnerTable table({}, {qp_of(2, "b", 18, 40), qp_of(1, "a", 17, 41)}, 1);
  EXPECT_EQ(table.find("mlx5_0", 1, 17)->owner->command, "a");
  EXPECT_EQ(table.find("mlx5_0", 2, 17), nullptr);
  EXPECT_EQ(table.find("mlx5_1", 1, 17), nullptr);
  EXPECT_EQ(table.find("mlx5_0", 1, 17, 40), nullptr);
}

TEST(OwnerTable, RemembersTheDeadBesideANewHolderOfTheNumber) {
  const OwnerTable first({}, {qp_of(1, "old", 17, 41)}, 1);
  const OwnerTable second(first, {qp_of(2, "new", 17, 55)}, 2);
  EXPECT_EQ(second.find("mlx5_0", 1, 17)->owner->command, "new");
  const OwnedQp* old = second.find("mlx5_0", 1, 17, 41);
  ASSERT_NE(old, nullptr);
  EXPECT_EQ(old->owner->command, "old");
  EXPECT_FALSE(old->alive);
  EXPECT_EQ(old->last_seen, 1);
}

TEST(OwnerTable, KeepsWhatADyingQpNoLongerTells) {
  OwnerTable table({}, {qp_of(1, "trainer", 17, std::nullopt)}, 1);
  table = OwnerTable(table, {qp_of(1, "trainer", 17, 41)}, 2);
  table = OwnerTable(table, {qp_of(0, "", 17, std::nullopt)}, 3);
  ASSERT_EQ(table.all().size(), 1U);
  EXPECT_EQ(table.all()[0].owner->to_string(), "trainer[1]");
  EXPECT_EQ(table.all()[0].remote_qp, 41U);
  EXPECT_EQ(table.all()[0].first_seen, 1);
}

TEST(OwnerTable, ForgetsTheLongestDeadFirst) {
  std::vector<OwnedQp> many(OwnerTable::kMostRemembered, qp_of(2, "churn", 0, 1));
  for (std::uint32_t i = 0; i < many.size(); ++i) many[i].qp = 100 + i;
  const OwnerTable table(OwnerTable(OwnerTable({}, {qp_of(1, "oldest", 17, 41)}, 1), std::move(many), 2), {}, 3);
  EXPECT_EQ(table.all().size(), OwnerTable::kMostRemembered);
  EXPECT_EQ(table.find("mlx5_0", 1, 17), nullptr);
}

TEST(Cgroups, NameTheSlurmJob) {
  EXPECT_EQ(slurm_job_in("5:cpu:/\n4:memory:/slurm/uid_1000/job_4711/step_0/task_0\n"), "4711");
  EXPECT_EQ(slurm_job_in("0::/system.slice/node7_slurmstepd.scope/job_88/step_batch/user/task_0\n"), "88");
  EXPECT_EQ(slurm_job_in("0::/user.slice/job_12\n"), "");
}

TEST(Cgroups, NameThePod) {
  const std::string uid = "2c48913c-b29f-11e7-9350-020968147796";
  EXPECT_EQ(pod_in("3:cpu:/kubepods/burstable/pod" + uid + "/9bca8d63d5fa\n"), uid);
  EXPECT_EQ(pod_in("0::/kubepods.slice/kubepods-besteffort.slice/"
                   "kubepods-besteffort-pod2c48913c_b29f_11e7_9350_020968147796.slice/cri-containerd-9bca.scope\n"),
            uid);
  EXPECT_EQ(pod_in("0::/machine.slice/libpod-" + uid + ".scope\n"), "");
  // As a daemon sees them from a cgroup namespace of its own.
  EXPECT_EQ(pod_in("0::/../../../besteffort/pod" + uid + "/9bca8d63d5fa\n"), uid);
  EXPECT_EQ(pod_in("0::/../../pod" + uid + "/9bca8d63d5fa\n"), uid);
  EXPECT_EQ(pod_in("0::/../../../../machine.slice/libpod-" + uid + ".scope\n"), "");
}

TEST(Cgroups, NameOtherProcesses) {
  EXPECT_EQ(cgroup_in("0::/system.slice/backup.service\n"), "/system.slice/backup.service");
  EXPECT_EQ(cgroup_in("4:memory:/m\n1:name=systemd:/system.slice/a:b.service\n0::/\n"), "/system.slice/a:b.service");
  EXPECT_EQ(cgroup_in("0::/../../../../system.slice/\x1b[2J.service\n"), "/system.slice/\\x1b[2J.service");
  EXPECT_EQ(cgroup_in("0::/../..\n"), "");
  EXPECT_EQ(cgroup_in(""), "");
}

TEST(PodNames, ComeFromTheKubeletsFoldersOrItsLinksToThem) {
  namespace fs = std::filesystem;
  const fs::path logs = testing::TempDir() + "pod-names-" + std::to_string(getpid());
  const std::string uid = "2c48913c-b29f-11e7-9350-020968147796", static_uid = "0f5ad3c6b1e24d7c8a9b0c1d2e3f4a5b";
  fs::create_directories(logs / "pods" / ("kube-system_etcd-gpu07.example_" + static_uid));
  fs::create_directories(logs / "containers" / "no-link");
  fs::create_symlink("/var/log/pods/ml_trainer-0_" + uid + "/main/0.log", logs / "containers/trainer-0_ml_main-9b.log");
  PodNames pods(logs);
  EXPECT_EQ(pods.find(uid).pod_namespace, "ml");
  EXPECT_EQ(pods.find(uid).name, "trainer-0");
  EXPECT_EQ(pods.find(static_uid).name, "etcd-gpu07.example");
  EXPECT_EQ(pods.find("other").name, "");
  fs::remove_all(logs);
  EXPECT_EQ(PodNames(logs).find(uid).name, "");
}

TEST(Process, AThreadStandsForItsProcess) {
  PodNames pods;
  const Owner process = owner_of_thread(getpid(), pods);
  Owner found;
  std::thread([&found, &pods] {
    pthread_setname_np(pthread_self(), "worker");
    found = owner_of_thread(gettid(), pods);
  }).join();
  EXPECT_EQ(found, process);
  EXPECT_EQ(found.command, "host_test");
}

TEST(Process, OneThatIsHiddenKeepsItsNumber) {
  PodNames pods;
  EXPECT_EQ(owner_of_thread(99'999'999, pods).to_string(), "pid 99999999");
}

TEST(MadCounts, CountsWhatItHasNoRoomFor) {
  MadCounts counts;
  for (int i = 0; i < 1000; ++i) {
    counts.add({.mgmt_class = static_cast<std::uint8_t>(i / 10), .method = static_cast<std::uint8_t>(i % 10)});
  }
  counts.add({});
  EXPECT_EQ(counts.by_kind.size(), MadCounts::kMostKinds);
  EXPECT_EQ(counts.left_out, 1000 - MadCounts::kMostKinds);
  EXPECT_EQ(counts.by_kind.at({}), 2U);
}

}  // namespace
}  // namespace rocesniff::host
