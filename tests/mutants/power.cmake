set(commits sim/verify/commit_kernel.cu)
peerlane_mutant(missing_flush power_drives power.recovery ${commits}
  "client.flush() == nvme::Status::success" "true")
peerlane_mutant(missing_persist power_pmem power.recovery ${commits}
  "pmem::persist(commits.region)" "(void)0")
peerlane_setting_mutant(persist_under_ddio power_pmem power.recovery pmem.ddio=true)
