/* build.h: space-builder, which turns a recipe into a template. It runs the steps in hidden sandboxes, as a
 * client of the service layer.
 *
 * Trusts: the database and space-egress. Neither a recipe nor a guest. It unpacks no archive, and parses only
 * an image's configuration. Invariant: a build's row names the capture that it has come to, so a builder that
 * dies starts the build again and finds its steps in the cache.
 *
 * A recipe has "steps", and may have "apps", "clears_apps", "force", "default_user", "login" and
 * "network_policy". A step has a "type" and a "label", and may have "force":
 *
 *   from     image, archive (a blob), template or stage (the number of an earlier "from")
 *   run      command, user
 *   copy     sources, destination, blob or stage, owner or owned_by_user, mode, shares_blob
 *   write    destination, blob or base64
 *   env      variables, keeps_unknown
 *   arg      variables, exact
 *   workdir  path
 *   user     user, adds_account
 *
 * A recipe with a default_user is E2B's, and ends with a step "provision" that it does not list. */
#pragma once

#include "lib/service/service.h"

typedef struct Build {
        Caller caller;
        json_t *row;
        const json_t *recipe;
        json_t *login_salt; /* For the keys of the cache, if the login has a password. */

        json_t *manifest; /* The result of the steps so far. */
        json_t *stages;   /* The manifests of the stages before this one. */
        Uuid sandbox;     /* Empty unless one runs on the manifest's disk. */

        char step[24];
        json_t *lines; /* Lines of the log that are not stored yet. */
        int64_t n_lines;
        usec_t flush_at;
        char last_output[200]; /* A command's last line, which tends to say why it failed. */
} Build;

/* Runs the build until it has been published, has failed or was deleted. */
void build_run(Service *service, const char *id);

/* The size of the disks of the sandboxes that run the steps. */
int64_t build_disk_mib(const Build *build);

/* The text, with the variables that the build has so far. Fails if it comes out empty. */
int build_expand(Build *build, const char *text, json_t **ret);

/* The same for a path, which is also made absolute, from the working directory. */
int build_expand_path(Build *build, const char *text, json_t **ret);

/* What a command of the build has in its environment. */
json_t *build_variables(const Build *build);
