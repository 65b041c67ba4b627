http_sources = files(
  'accept.c',
  'admission.c',
  'body.c',
  'download.c',
  'form.c',
  'request.c',
  'respond.c',
  'response.c',
  'server.c',
  'stream.c',
  'workarounds.c',
)

needs = [lib_task, dependency('libllhttp'), dependency('libmicrohttpd', version: '>= 1.0')]
http_archive = static_library('http', http_sources, dependencies: needs)
lib_http = declare_dependency(link_with: http_archive, dependencies: needs)
