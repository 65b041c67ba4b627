/* systemd.h: templates that boot with systemd. Their manifest has "systemd", and their disk the mark that
 * the agent looks for. */
#pragma once

#include "builder/build.h"

/* Installs systemd in the build's sandbox if it is missing, and marks the disk. Returns 1, or 0 if the step
 * has "is_optional" and systemd cannot be had. */
int systemd_install(Build *build, const json_t *step);

/* Returns 1 if the build's sandbox has systemd, or services that would start under it. */
int systemd_is_expected(Build *build);

/* Whether the command, which is an array, would start an init system. */
bool is_init_command(const json_t *command);

/* The apps that a guest of the manifest begins with: the wait for its systemd, if it has one. */
json_t *systemd_apps(const json_t *manifest);
