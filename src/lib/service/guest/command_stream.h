/* command_stream.h: follows one command: starts it if that is still to do, and yields its events in order,
 * across suspends and broken connections. The caller sets the pace, and the guest waits for it. */
#pragma once

#include "lib/agent/client.h"
#include "lib/service/guest/lease.h"
#include "lib/service/guest/session.h"

typedef enum CommandEventType {
        COMMAND_NOTHING, /* The task was woken, or the deadline has passed. */
        COMMAND_OUTPUT,
        COMMAND_GAP,
        COMMAND_EXITED,
        COMMAND_RECONNECTING,
        COMMAND_RECONNECTED,
        COMMAND_REVOKED,
} CommandEventType;

typedef struct CommandEvent {
        CommandEventType type;
        Frame output;       /* Valid until the next call. */
        const char *status; /* Of an exit: exited, signaled, timed_out or unknown. */
        int exit_code;
        bool truncated;
} CommandEvent;

typedef struct CommandStream {
        /* The caller may set these first. */
        bool sends_input;      /* Otherwise a command that it starts reads end of file. */
        bool only_follows;     /* It does not start its session's command. */
        const bool *interrupt; /* While it is true, command_stream_next() hardly waits. */

        Caller *caller;
        Uuid sandbox_id, session_id; /* The second is empty for a command that has no session. */
        char process_id[129];
        bool is_terminal;
        Sandbox sandbox;     /* As it was last seen. */
        bool is_revoked;     /* Its session is. */
        Execution execution; /* Its session's. */
        int64_t pid;
        int64_t control_seq; /* The last numbered request that the command had taken at the attach. */
        int64_t seq;         /* The last output that was yielded, or the position that a gap skipped to. */

        AgentLink link;
        Waiter watcher, attachment;
        Lease lease; /* Keeps the sandbox awake for a command that has no session. */
        int64_t link_generation;
        usec_t first_sent_at; /* On the wall clock. Zero until the agent has been sent anything. */
        usec_t renew_at;
        unsigned failures;    /* Broken links since the last output. */
        bool may_rewind;      /* The client's position may lie past the end. */
        SessionState outcome; /* For the session, once it is known. */
} CommandStream;

#define COMMAND_STREAM_INIT { .link = AGENT_LINK_INIT }
void command_stream_done(CommandStream *command);

/* Attaches after that sequence number. -ENOEXEC, with the fault, if the command could not be started. */
int command_stream_attach(CommandStream *command, Caller *caller, const Session *session, int64_t after_seq);

/* The same with no session. The agent's arguments have "start"; or "pid" or "tag", and then only new output
 * is followed. */
int command_stream_open(CommandStream *command, Caller *caller, const Uuid *sandbox, const json_t *arguments);

/* With take_output false it only watches over the session, for a client that is not reading. */
int command_stream_next(CommandStream *command, bool take_output, usec_t deadline, CommandEvent *ret);
