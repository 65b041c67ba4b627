# Always compiled, so that the linters see them; linked with libFuzzer only on request.
foreach name : ['body', 'dns', 'frame', 'greeting', 'http1', 'http2', 'recipe', 'reply', 'settings', 'text']
  source = 'fuzz-@0@.c'.format(name)
  if get_option('fuzz')
    executable('fuzz-' + name, source, dependencies: [api_parsers, lib_gateway, lib_settings], link_args: '-fsanitize=fuzzer')
  else
    static_library('fuzz-' + name, source, dependencies: [api_parsers, lib_gateway, lib_settings], build_by_default: false)
  endif
endforeach

# Like the fuzzers, it is built only on request: by tests/bench/transfer.py.
executable(
  'bench-agent',
  agent_sources,
  '../bench/agent.c',
  dependencies: [lib_base, libsystemd, dependency('libarchive')],
  build_by_default: false,
)
