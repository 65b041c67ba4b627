# Always compiled, so that the linters see them; linked with libFuzzer only on request.
foreach name : ['body', 'dns', 'frame', 'greeting', 'http1', 'http2', 'parcel', 'recipe', 'reply', 'settings', 'text']
  source = 'fuzz-@0@.c'.format(name)
  if get_option('fuzz')
    executable('fuzz-' + name, source, dependencies: [api_parsers, lib_gateway, lib_settings], link_args: '-fsanitize=fuzzer')
  else
    static_library('fuzz-' + name, source, dependencies: [api_parsers, lib_gateway, lib_settings], build_by_default: false)
  endif
endforeach
