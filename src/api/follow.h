/* follow.h: follows one command: starts it if that is still to do, and yields its events in order, across
 * suspends and broken connections. The caller sets the pace, and the guest waits for it. */
#pragma once

#include "api/service.h"
#include "lib/agent/client.h"

typedef enum FollowEventType {
        FOLLOW_NOTHING, /* The task was woken, or the deadline has passed. */
        FOLLOW_OUTPUT,
        FOLLOW_GAP,
        FOLLOW_EXITED,
        FOLLOW_RECONNECTING,
        FOLLOW_RECONNECTED,
        FOLLOW_REVOKED,
} FollowEventType;

typedef struct FollowEvent {
        FollowEventType type;
        Frame output;       /* Valid until the next call. */
        const char *status; /* Of an exit: exited, signaled, timed_out or unknown. */
        int exit_code;
        bool truncated;
} FollowEvent;

typedef struct Follower {
        Caller *caller;
        Uuid sandbox_id, session_id;
        json_t *sandbox;
        int64_t pid;
        int64_t seq; /* The last output that was yielded, or the position that a gap skipped to. */

        AgentLink link;
        Keyed watcher, attachment;
        int64_t link_generation;
        usec_t renew_at;
        unsigned failures;   /* Broken links since the last output. */
        bool may_rewind;     /* The client's position may lie past the end. */
        const char *outcome; /* For the session, once it is known. */
} Follower;

#define FOLLOWER_INIT { .link = AGENT_LINK_INIT }
void follower_done(Follower *follower);

/* Attaches after that sequence number. -ENOEXEC, with the fault, if the command could not be started. */
int follower_attach(Follower *follower, Caller *caller, const json_t *session, int64_t after_seq);

/* With take_output false it only watches over the session, for a client that is not reading. */
int follower_next(Follower *follower, bool take_output, usec_t deadline, FollowEvent *ret);
