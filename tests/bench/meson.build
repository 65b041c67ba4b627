# Built only on request, by the benchmarks.
executable(
  'bench-agent',
  agent_sources,
  'agent.c',
  dependencies: [lib_base, libsystemd, dependency('libarchive')],
  build_by_default: false,
)
executable(
  'bench-bare',
  driver_sources,
  'bare.c',
  dependencies: [lib_daemon, dependency('libllhttp')],
  build_by_default: false,
)
executable('bench-client', trial_sources, 'client.c', dependencies: [lib_base, dependency('libcurl')], build_by_default: false)
