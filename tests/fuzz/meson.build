fuzzed = [lib_api, lib_gateway, lib_settings]
fuzzed_api = declare_dependency(link_args: '-Wl,--wrap=http_header,--wrap=http_target', dependencies: lib_api)

# Always compiled, so that the linters see them; linked with libFuzzer only on request.
foreach name : ['activity', 'aws', 'body', 'client', 'dns', 'frame', 'greeting', 'http1', 'http2', 'login', 'network', 'parcel', 'recipe', 'reply', 'request', 'rules', 'server', 'settings', 'suggestion', 'text', 'workspace']
  source = ['fuzz-@0@.c'.format(name), name == 'client' ? spacectl_parsers : [], name == 'recipe' ? builder_parsers : []]
  source += name == 'login' ? link_parsers : []
  source += name == 'aws' ? bucket_sources + secrets_answer_source : []
  dependencies = name == 'request' ? fuzzed_api : fuzzed
  if get_option('fuzz')
    executable('fuzz-' + name, source, dependencies: dependencies, link_args: '-fsanitize=fuzzer')
  else
    static_library('fuzz-' + name, source, dependencies: dependencies, build_by_default: false)
  endif
endforeach
