executable('list-routes', 'list-routes.c', link_with: api_handlers, dependencies: api_dependencies)
