/* routes.c: see call.h. */
#include "api/e2b/handlers.h"

#define PROCESS(name) "POST", "/process.Process/" name, E2B_GUEST
#define FILESYSTEM(name) "POST", "/filesystem.Filesystem/" name, E2B_GUEST
#define IN_VOLUME(method, name) method, "/volumecontent/*/" name, E2B_VOLUME

/* clang-format off */
const E2bRoute e2b_routes[] = {
        { "POST",   "/sandboxes",                    E2B_KEY, WIRE_JSON, 201, "E2bCreate",    e2b_create_sandbox },
        { "POST",   "/v2/sandboxes",                 E2B_KEY, WIRE_JSON, 201, "E2bCreate",    e2b_create_sandbox },
        { "GET",    "/sandboxes",                    E2B_KEY, WIRE_JSON, 200, NULL,           e2b_list_running_sandboxes },
        { "GET",    "/v2/sandboxes",                 E2B_KEY, WIRE_JSON, 200, NULL,           e2b_list_sandboxes },
        { "GET",    "/sandboxes/#",                  E2B_KEY, WIRE_JSON, 200, NULL,           e2b_get_sandbox },
        { "DELETE", "/sandboxes/#",                  E2B_KEY, WIRE_JSON, 204, NULL,           e2b_kill_sandbox },
        { "POST",   "/sandboxes/#/connect",          E2B_KEY, WIRE_JSON, 200, "E2bConnect",   e2b_connect_sandbox },
        { "POST",   "/v2/sandboxes/#/connect",       E2B_KEY, WIRE_JSON, 200, "E2bConnect",   e2b_connect_sandbox },
        { "POST",   "/sandboxes/#/resume",           E2B_KEY, WIRE_JSON, 201, "E2bConnect",   e2b_connect_sandbox },
        { "POST",   "/sandboxes/#/pause",            E2B_KEY, WIRE_JSON, 204, "E2bPause",     e2b_pause_sandbox },
        { "POST",   "/sandboxes/#/timeout",          E2B_KEY, WIRE_JSON, 204, "E2bTimeout",   e2b_set_timeout },
        { "POST",   "/sandboxes/#/refreshes",        E2B_KEY, WIRE_JSON, 204, "E2bRefresh",   e2b_refresh_sandbox },
        { "PUT",    "/sandboxes/#/paused-retention", E2B_KEY, WIRE_JSON, 204, "E2bRetention", e2b_set_retention },
        { "PUT",    "/sandboxes/#/network",          E2B_KEY, WIRE_JSON, 204, "E2bNetwork",   e2b_set_network },
        { "GET",    "/sandboxes/#/metrics",          E2B_KEY, WIRE_JSON, 200, NULL,           e2b_get_metrics },
        { "POST",   "/sandboxes/#/snapshots",        E2B_KEY, WIRE_JSON, 201, "E2bSnapshot",  e2b_create_snapshot },
        { "POST",   "/sandboxes/#/fork",             E2B_KEY, WIRE_JSON, 201, "E2bFork",      e2b_fork_sandbox },
        { "GET",    "/snapshots",                    E2B_KEY, WIRE_JSON, 200, NULL,           e2b_list_snapshots },

        { "POST",   "/v3/templates",                 E2B_KEY, WIRE_JSON, 202, "E2bNewBuild",  e2b_create_build },
        { "GET",    "/templates/*/files/*",          E2B_KEY, WIRE_JSON, 201, NULL,           e2b_offer_upload },
        { "PUT",    "/templates/uploads/*/*",     E2B_UPLOAD, WIRE_RAW,  200, NULL,           e2b_receive_upload },
        { "POST",   "/v2/templates/*/builds/*",      E2B_KEY, WIRE_JSON, 202, "E2bBuild",     e2b_start_build },
        { "GET",    "/templates/*/builds/*/status",  E2B_KEY, WIRE_JSON, 200, NULL,           e2b_get_build_status },
        { "GET",    "/templates/aliases/*",          E2B_KEY, WIRE_JSON, 200, NULL,           e2b_find_alias },
        { "GET",    "/templates/*/builds",           E2B_KEY, WIRE_JSON, 200, NULL,           e2b_list_builds },
        { "POST",   "/templates/tags",               E2B_KEY, WIRE_JSON, 201, "E2bTag",       e2b_assign_tags },
        { "DELETE", "/templates/tags",               E2B_KEY, WIRE_JSON, 204, "E2bUntag",     e2b_remove_tags },
        { "GET",    "/templates/*/tags",             E2B_KEY, WIRE_JSON, 200, NULL,           e2b_list_tags },
        { "GET",    "/templates",                    E2B_KEY, WIRE_JSON, 200, NULL,           e2b_list_templates },
        { "GET",    "/v2/templates",                 E2B_KEY, WIRE_JSON, 200, NULL,           e2b_list_templates },
        { "GET",    "/v2/templates/*",               E2B_KEY, WIRE_JSON, 200, NULL,           e2b_get_template },
        { "DELETE", "/templates/*",                  E2B_KEY, WIRE_JSON, 204, NULL,           e2b_delete_template },

        { "POST",   "/secrets",                      E2B_KEY, WIRE_JSON, 201, "E2bNewSecret", e2b_create_secret },
        { "GET",    "/secrets",                      E2B_KEY, WIRE_JSON, 200, NULL,           e2b_list_secrets },
        { "GET",    "/secrets/*",                    E2B_KEY, WIRE_JSON, 200, NULL,           e2b_get_secret },
        { "POST",   "/secrets/*",                    E2B_KEY, WIRE_JSON, 200, "E2bSecret",    e2b_update_secret },
        { "DELETE", "/secrets/*",                    E2B_KEY, WIRE_JSON, 204, NULL,           e2b_delete_secret },

        { "POST",   "/volumes",                      E2B_KEY, WIRE_JSON, 201, "E2bNewVolume", e2b_create_volume },
        { "GET",    "/volumes",                      E2B_KEY, WIRE_JSON, 200, NULL,           e2b_list_volumes },
        { "GET",    "/volumes/*",                    E2B_KEY, WIRE_JSON, 200, NULL,           e2b_get_volume },
        { "DELETE", "/volumes/*",                    E2B_KEY, WIRE_JSON, 204, NULL,           e2b_delete_volume },
        { IN_VOLUME("GET", "path"),    WIRE_JSON, 200, NULL,           e2b_stat_in_volume },
        { IN_VOLUME("PATCH", "path"),  WIRE_JSON, 200, "E2bOwnership", e2b_stat_in_volume },
        { IN_VOLUME("DELETE", "path"), WIRE_JSON, 204, NULL,           e2b_remove_in_volume },
        { IN_VOLUME("GET", "dir"),     WIRE_JSON, 200, NULL,           e2b_list_in_volume },
        { IN_VOLUME("POST", "dir"),    WIRE_JSON, 201, NULL,           e2b_make_directory_in_volume },
        { IN_VOLUME("GET", "file"),    WIRE_JSON, 200, NULL,           e2b_read_in_volume },
        { IN_VOLUME("PUT", "file"),    WIRE_RAW,  201, NULL,           e2b_write_in_volume },

        { "GET",  "/health", E2B_GUEST, WIRE_JSON, 204, NULL, e2b_get_health },
        { "GET",  "/envs",   E2B_GUEST, WIRE_JSON, 200, NULL, e2b_get_environment },
        { "GET",  "/files",  E2B_GUEST, WIRE_RAW,  200, NULL, e2b_download },
        { "POST", "/files",  E2B_GUEST, WIRE_RAW,  200, NULL, e2b_upload },

        { PROCESS("Start"),       WIRE_STREAM, 200, "E2bStart",      e2b_start_process },
        { PROCESS("Connect"),     WIRE_STREAM, 200, "E2bProcess",    e2b_connect_process },
        { PROCESS("List"),        WIRE_UNARY,  200, "E2bEmpty",      e2b_list_processes },
        { PROCESS("SendInput"),   WIRE_UNARY,  200, "E2bProcess",    e2b_send_input },
        { PROCESS("StreamInput"), WIRE_DUPLEX, 200, "E2bInputFrame", e2b_stream_input },
        { PROCESS("CloseStdin"),  WIRE_UNARY,  200, "E2bProcess",    e2b_close_input },
        { PROCESS("SendSignal"),  WIRE_UNARY,  200, "E2bProcess",    e2b_signal_process },
        { PROCESS("Update"),      WIRE_UNARY,  200, "E2bProcess",    e2b_resize_terminal },

        { FILESYSTEM("Stat"),             WIRE_UNARY,  200, "E2bPath",    e2b_stat },
        { FILESYSTEM("MakeDir"),          WIRE_UNARY,  200, "E2bPath",    e2b_make_directory },
        { FILESYSTEM("Move"),             WIRE_UNARY,  200, "E2bMove",    e2b_move },
        { FILESYSTEM("ListDir"),          WIRE_UNARY,  200, "E2bPath",    e2b_list_directory },
        { FILESYSTEM("Remove"),           WIRE_UNARY,  200, "E2bPath",    e2b_remove },
        { FILESYSTEM("WatchDir"),         WIRE_STREAM, 200, "E2bPath",    e2b_watch_directory },
        { FILESYSTEM("CreateWatcher"),    WIRE_UNARY,  200, "E2bPath",    e2b_create_watcher },
        { FILESYSTEM("GetWatcherEvents"), WIRE_UNARY,  200, "E2bWatcher", e2b_get_watcher_events },
        { FILESYSTEM("RemoveWatcher"),    WIRE_UNARY,  200, "E2bWatcher", e2b_remove_watcher },
        {},
};
/* clang-format on */

const char *e2b_audited_as(const E2bRoute *route) {
        return route->handler == e2b_create_secret   ? "createSecret"
               : route->handler == e2b_update_secret ? "updateSecret"
               : route->handler == e2b_delete_secret ? "deleteSecret"
                                                     : NULL;
}
