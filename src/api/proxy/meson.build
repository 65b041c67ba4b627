api_sources += files(
  'contexts.c',
  'guest_tls.c',
  'ports.c',
  'proxy.c',
  'tunnel.c',
)
