/* cache.h: an organization's cache of builds' results. An entry is a manifest, and keeps that manifest's
 * capture. It belongs to the build that made or last used it, and goes with that. */
#pragma once

#include "builder/build.h"

/* Consumes the parts, and adds to them what all of a build's results depend on. */
Digest cache_key(const Build *build, json_t *parts);

/* The same for what came from a registry. The login is part of the key, so that a build without it cannot get
 * a private image from the cache. */
Digest cache_key_with_login(const Build *build, json_t *parts);

/* Returns 1 and the manifest, or 0. With a node, it finds only what that node has or can download. */
int cache_recall(Build *build, const Digest *key, const char *node, json_t **ret);

/* A manifest with "is_layer" lasts for as long as its build does, and any other for 7 days after its use. Of
 * those with "is_engine", only the last build's stays. */
int cache_remember(Build *build, const Digest *key, const json_t *manifest);

/* For a build that has succeeded: removes the entries that its own replace. */
int cache_supersede(const Build *build);
