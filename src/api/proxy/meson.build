api_sources += files(
  'browser.c',
  'cell.c',
  'contexts.c',
  'guest_tls.c',
  'keep_alive.c',
  'ports.c',
  'proxy.c',
  'tunnel.c',
)
