agent_client_sources = files(
  'client.c',
  'protocol.c',
)

needs = [lib_rack]
agent_archive = static_library('agent', agent_client_sources, dependencies: needs)
lib_agent = declare_dependency(link_with: agent_archive, dependencies: needs)

# The agent is linked statically, so it takes this source and not the archive.
agent_protocol = files('protocol.c')
