# Built only on request, by transfer.py.
executable(
  'bench-agent',
  agent_sources,
  'agent.c',
  dependencies: [lib_base, libsystemd, dependency('libarchive')],
  build_by_default: false,
)
