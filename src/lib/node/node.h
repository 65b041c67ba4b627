/* node.h: what kind of node this is, and its stored settings.
 *
 * This library is the node's administration: disks, network, certificates. It runs as root in short-lived
 * programs and on the consoles, and blocks. */
#pragma once

#include "lib/base/file.h"
#include "lib/base/paths.h"
#include "lib/base/program.h"
#include "lib/base/text.h"
#include "lib/base/uuid.h"
#include "lib/settings/settings.h"

/* Booted from the image, and not as a container. */
static inline bool node_is_appliance(void) {
        return file_exists(SYSTEM_DISK_FILE);
}

static inline bool node_is_installer(void) {
        return file_exists(NETBOOT_SOURCE_FILE);
}

static inline bool node_is_set_up(void) {
        return file_exists(SETTINGS_FILE);
}

bool is_mount_point(const char *path);
int node_require_appliance(const char *what, Fault *fault);

/* The first returns the settings that were last confirmed, and the second those in force, which may be on
 * trial. Both are empty before the set-up. */
json_t *node_stored_settings(void);
json_t *node_settings(void);

int node_read_id(Uuid *ret, Fault *fault);
Name node_machine_id(void);
Name node_hostname(const json_t *settings);

/* Takes the lock that lets one change happen at a time. Returns a descriptor that holds it. */
int node_lock(Fault *fault);

/* Stops all that uses the state, the VMs too. Starting space.target brings the services back. */
int node_stop_services(Fault *fault);

/* Shows a line on the consoles, in place of the last, and logs it. NULL clears it. */
void node_notice(const char *text);

/* A secret that people type: groups of four characters, none of which looks like another. */
Name typed_secret_new(size_t groups);
Name typed_secret_tidy(const char *typed);

/* curl, as a user without rights, writing to its standard output. Its input may hold more options. */
#define FETCH_PROGRAM(url)                                                                                   \
        ((Program) { .argv = ARGV("curl", "--disable", "--fail", "--silent", "--show-error", "--location",   \
                                  "--globoff", "--proto", "=http,https,tftp", "--connect-timeout", "15",     \
                                  "--speed-limit", "1", "--speed-time", "120", "--config", "-", "--url",     \
                                  (url)),                                                                    \
                     .uid = FETCH_ID })
