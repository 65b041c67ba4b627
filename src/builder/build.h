/* build.h: space-builder, which turns a recipe into a template. It runs the steps in hidden sandboxes, as a
 * client of the service layer.
 *
 * Trusts: the database and space-egress. Neither a recipe nor a guest. It unpacks no archive, and leaves
 * Dockerfiles to BuildKit, in a guest. Invariant: a build's row names the capture that it has come to, so a
 * builder that dies starts the build again and finds its steps in the cache.
 *
 * A recipe has "steps", and may have "apps", "clears_apps", "force", "default_user", "login", "secrets",
 * "network_policy", "systemd" and "is_import". A step has a "type" and a "label", and may have "force". The
 * first is one of the first two:
 *
 *   from        image, archive (a blob) or template
 *   dockerfile  dockerfile, blob, arguments, target
 *   run         command, user
 *   copy        sources, destination, blob, owner or owned_by_user, mode
 *   write       destination, blob or base64
 *   env         variables, keeps_unknown
 *   arg         variables
 *   workdir     path
 *   user        user, adds_account
 *
 * The builder adds two steps of its own: "systemd", and "provision" at the end of a recipe with a
 * default_user, which is E2B's. */
#pragma once

#include "builder/image/progress.h"
#include "lib/service/service.h"

typedef struct Build {
        Caller caller;
        json_t *row;
        const json_t *recipe;
        json_t *login_salt; /* For the keys of the cache, if the login has a password. */

        json_t *manifest; /* The result of the steps so far. */
        Uuid sandbox;     /* Empty unless the build guest runs, or a sandbox on the manifest's disk. */
        bool is_forced;   /* The step at hand takes nothing from the cache. */

        json_t *guest;   /* The build guest's node_id, digest and manifest. */
        int n_scratches; /* How many drives it has been given. */

        /* What a Dockerfile asks for. */
        json_t *app;
        bool needs_systemd;

        char step[24];
        json_t *lines; /* Lines of the log that are not stored yet. */
        int64_t n_lines;
        usec_t flush_at;
        Progress *progress;    /* Set while the lines are BuildKit's. */
        char last_output[200]; /* A command's last line, which tends to say why it failed. */
} Build;

/* Runs the build until it has been published, has failed or was deleted. */
void build_run(Service *service, const char *id);

/* The size of the disks of the sandboxes that run the steps. */
int64_t build_disk_mib(const Build *build);

/* Gives what a build inherits from the template that it starts from, as a manifest. */
int build_resolve_base(Build *build, const char *reference, json_t **ret);

/* The text, with the variables that the build has so far. Fails if it comes out empty. */
int build_expand(Build *build, const char *text, json_t **ret);

/* The same for a path, which is also made absolute, from the working directory. */
int build_expand_path(Build *build, const char *text, json_t **ret);

/* What a command of the build has in its environment. */
json_t *build_variables(const Build *build);
