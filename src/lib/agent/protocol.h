/* protocol.h: what the host and the guest's agent agree on. docs/agent-protocol.md lists the calls.
 * Agents live on inside snapshots, so nothing here may change its meaning. */
#pragma once

#include "lib/base/buffer.h"

#define AGENT_PROTOCOL_VERSION 1
#define AGENT_PORT 49982
#define VOLUMES_MAX 4
#define GUEST_SYSTEMD_MARK "/etc/space-systemd" /* A guest that has this file boots with systemd. */
#define GUEST_DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define APP_ID_PREFIX "app_" /* Of a template's own processes, which are not listed. */

/* Every sandbox has the same addresses, each in a network namespace of its own. */
#define HOST_ADDRESS "10.11.0.1"
#define GUEST_ADDRESS "10.11.0.2"
#define LINK_PREFIX_LENGTH 30
#define HOST_MAC "02:00:0a:0b:00:01"
#define GUEST_MAC "02:00:0a:0b:00:02"

#define FRAME_HEADER_SIZE 5
#define FRAME_OUTPUT_MAX (64 * KIB)
#define FRAME_REQUEST_MAX (4 * MIB) /* The largest command and environment, with every byte escaped. */
#define FRAME_REPLY_MAX (2 * MIB)
#define FRAME_VALUES_MAX 32768 /* Parsed, a value costs a hundred times its shortest text. */

/* Sequence numbers become event IDs, which clients keep in doubles. */
#define FRAME_SEQ_MAX ((INT64_C(1) << 53) - 1)

/* A request with "keep" asks that its connection stay open for another. An agent that agrees says in the
 * "ready" of the call's last reply which calls it will take there: any, or those for which is_file_call() is
 * true. */
#define READY_FOR_ANY "any"
#define READY_FOR_FILES "files"

bool is_file_call(const char *call, const json_t *arguments);

typedef enum FrameType {
        FRAME_JSON = 1,
        FRAME_STDOUT = 2,
        FRAME_STDERR = 3,
} FrameType;

typedef struct Frame {
        FrameType type;
        int64_t seq;      /* Output only. */
        const char *data; /* Points into the buffer that was parsed. */
        size_t size;
        size_t wire_size;
} Frame;

/* Looks at the start of the buffer. Returns 1 for a whole frame, 0 if more must come, or -EBADMSG. */
int frame_parse(const Buffer *buffer, size_t max_json, Frame *ret);

/* The frame's JSON object, or NULL. */
json_t *frame_to_json(const Frame *frame);

int frame_append_json(Buffer *buffer, const json_t *message);
int frame_append_output(Buffer *buffer, FrameType type, int64_t seq, const void *data, size_t size);
