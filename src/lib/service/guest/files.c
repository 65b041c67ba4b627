/* files.c: checks a path, writes a file and lists a directory in a guest. */
#include "lib/service/guest/files.h"

#include <ctype.h>

int guest_check_path(Caller *caller, const char *name, const char *path) {
        if (startswith(path, "//") || startswith(path, "\\\\") ||
            (path && isalpha((unsigned char) path[0]) && path[1] == ':'))
                return fail_field(&caller->fault, FAULT_INVALID, name,
                                  "%s must be a Linux path: no drive letter or leading // or \\\\", name);
        return 0;
}

int guest_write_file(Caller *caller, const Uuid *sandbox, json_t *arguments, const Buffer *data) {
        auto_channel Channel channel = CHANNEL_INIT;

        int r = channel_open(&channel, caller, sandbox, "write", arguments);
        if (r >= 0)
                r = channel_send_data(&channel, buffer_data(data), data->size);
        return r < 0 ? r : channel_finish(&channel);
}

int guest_list_directory(Channel *channel, Caller *caller, const Uuid *sandbox, json_t *arguments,
                         int (*take)(const json_t *entry, void *userdata), void *userdata) {
        int r = channel_open(channel, caller, sandbox, "list_directory", arguments);

        return r < 0 ? r : channel_each_item(channel, take, userdata);
}
