executable('list-routes', 'list-routes.c', dependencies: lib_api)
