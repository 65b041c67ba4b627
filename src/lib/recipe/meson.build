recipe_sources = files(
  'dockerfile.c',
  'expand.c',
  'words.c',
)

needs = [lib_base]
recipe_archive = static_library('recipe', recipe_sources, dependencies: needs)
lib_recipe = declare_dependency(link_with: recipe_archive, dependencies: needs)
