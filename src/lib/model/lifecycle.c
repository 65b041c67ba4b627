/* lifecycle.c: the tables of states, verbs and transitions. */
#include "lib/model/lifecycle.h"

static const char *const states[STATE_COUNT] = {
        [STATE_CREATING] = "creating",   [STATE_RUNNING] = "running",     [STATE_PAUSING] = "pausing",
        [STATE_PAUSED] = "paused",       [STATE_RESUMING] = "resuming",   [STATE_SUSPENDING] = "suspending",
        [STATE_SUSPENDED] = "suspended", [STATE_RESTORING] = "restoring", [STATE_STOPPING] = "stopping",
        [STATE_STOPPED] = "stopped",     [STATE_STARTING] = "starting",   [STATE_DELETING] = "deleting",
        [STATE_DELETED] = "deleted",     [STATE_FAILED] = "failed",
};

/* clang-format off */
#define VERBS(X)                                                                        \
        X(VERB_CREATE,            "create",            VERB_NEEDS_DISK | VERB_WAKES)    \
        X(VERB_PAUSE,             "pause",             VERB_NEEDS_DISK)                 \
        X(VERB_RESUME,            "resume",            VERB_NEEDS_DISK | VERB_WAKES)    \
        X(VERB_SUSPEND,           "suspend",           VERB_NEEDS_DISK | VERB_SAVES)    \
        X(VERB_RESTORE,           "restore",           VERB_NEEDS_DISK | VERB_WAKES)    \
        X(VERB_STOP,              "stop",              VERB_NEEDS_DISK)                 \
        X(VERB_KILL,              "kill",              VERB_NEEDS_DISK)                 \
        X(VERB_START,             "start",             VERB_NEEDS_DISK | VERB_WAKES)    \
        X(VERB_WAKE,              "wake",              VERB_NEEDS_DISK | VERB_WAKES)    \
        X(VERB_UPDATE,            "update",            VERB_LEAVES_GUEST)               \
        X(VERB_GROW,              "grow",              VERB_LEAVES_GUEST)               \
        X(VERB_CAPTURE,           "capture",           VERB_NEEDS_DISK | VERB_SAVES)    \
        X(VERB_FORK,              "fork",              VERB_NEEDS_DISK | VERB_SAVES)    \
        X(VERB_CHECKPOINT,        "checkpoint",        VERB_NEEDS_DISK | VERB_SAVES)    \
        X(VERB_ROLLBACK,          "rollback",          0)                               \
        X(VERB_ROLLBACK_AND_WAKE, "rollback_and_wake", VERB_WAKES)                      \
        X(VERB_ENABLE_SNAPSHOTS,  "enable_snapshots",  VERB_LEAVES_GUEST)               \
        X(VERB_DISABLE_SNAPSHOTS, "disable_snapshots", VERB_LEAVES_GUEST)               \
        X(VERB_MOVE,              "move",              0)                               \
        X(VERB_ARRIVE,            "arrive",            VERB_NEEDS_DISK)                 \
        X(VERB_DELETE,            "delete",            0)

#define NAME(verb, name, properties) [verb] = (name),
#define PROPERTIES(verb, name, properties) [verb] = (properties),
static const char *const verbs[VERB_COUNT] = { VERBS(NAME) };
static const unsigned verb_properties[VERB_COUNT] = { VERBS(PROPERTIES) };

#define HAS_MEMORY SET_OF(STATE_RUNNING, STATE_PAUSED, STATE_SUSPENDED)
#define HAS_DISK (HAS_MEMORY | SET_OF(STATE_STOPPED))

static const Transition transitions[] = {
        /* step            verbs                            from                                 passing           to */
        { STEP_CREATE,     SET_OF(VERB_CREATE),             SET_OF(STATE_CREATING),              STATE_CREATING,   STATE_RUNNING },
        { STEP_PAUSE,      SET_OF(VERB_PAUSE),              SET_OF(STATE_RUNNING),               STATE_PAUSING,    STATE_PAUSED },
        { STEP_RESUME,     SET_OF(VERB_RESUME, VERB_WAKE),  SET_OF(STATE_PAUSED),                STATE_RESUMING,   STATE_RUNNING },
        { STEP_SUSPEND,    SET_OF(VERB_SUSPEND),            SET_OF(STATE_RUNNING, STATE_PAUSED), STATE_SUSPENDING, STATE_SUSPENDED },
        { STEP_RESTORE,    SET_OF(VERB_RESTORE, VERB_WAKE), SET_OF(STATE_SUSPENDED),             STATE_RESTORING,  STATE_RUNNING },
        { STEP_STOP,       SET_OF(VERB_STOP),               HAS_MEMORY,                          STATE_STOPPING,   STATE_STOPPED },
        { STEP_KILL,       SET_OF(VERB_KILL),               HAS_MEMORY,                          STATE_STOPPING,   STATE_STOPPED },
        { STEP_START,      SET_OF(VERB_START, VERB_WAKE),   SET_OF(STATE_STOPPED),               STATE_STARTING,   STATE_RUNNING },
        { STEP_ROLLBACK,   SET_OF(VERB_ROLLBACK),           HAS_DISK,                            STATE_RESTORING,  STATE_SUSPENDED },
        { STEP_ROLLBACK_AND_WAKE, SET_OF(VERB_ROLLBACK_AND_WAKE), HAS_DISK,                      STATE_RESTORING,  STATE_RUNNING },
        { STEP_DELETE,     SET_OF(VERB_DELETE), HAS_DISK | SET_OF(STATE_CREATING, STATE_FAILED), STATE_DELETING,   STATE_DELETED },

        /* These leave the state as it is. */
        { STEP_UPDATE,     SET_OF(VERB_UPDATE),                              .from = HAS_DISK },
        { STEP_GROW,       SET_OF(VERB_GROW),                                .from = HAS_DISK },
        { STEP_CAPTURE,    SET_OF(VERB_CAPTURE, VERB_FORK, VERB_CHECKPOINT), .from = SET_OF(STATE_RUNNING) },
        { STEP_MOVE,       SET_OF(VERB_MOVE),                                .from = SET_OF(STATE_SUSPENDED, STATE_STOPPED, STATE_FAILED) },
        { STEP_ARRIVE,     SET_OF(VERB_ARRIVE),                              .from = HAS_DISK },
        { STEP_SET_CHECKPOINT_POLICY, SET_OF(VERB_ENABLE_SNAPSHOTS, VERB_DISABLE_SNAPSHOTS), .from = HAS_DISK },
};
/* clang-format on */

static_assert(ELEMENTSOF(transitions) == STEP_COUNT);

const NameTable state_names = NAME_TABLE(states, .may_grow = false);
const NameTable verb_names = NAME_TABLE(verbs, .may_grow = true);

const char *state_name(SandboxState state) {
        return states[state];
}

const char *verb_name(Verb verb) {
        return verbs[verb];
}

SandboxState state_parse(const char *name) {
        return name_table_find(&state_names, name);
}

Verb verb_parse(const char *name) {
        return name_table_find(&verb_names, name);
}

bool verb_has(Verb verb, VerbProperty property) {
        return verb_properties[verb] & property;
}

const Transition *transition_find(Verb verb, SandboxState state) {
        for (const Transition *transition = transitions; transition < transitions + STEP_COUNT; transition++)
                if (SET_HAS(transition->verbs, verb) &&
                    SET_HAS(transition->from | SET_OF(transition->passing), state))
                        return transition;
        return NULL;
}

bool verb_is_done(Verb verb, SandboxState state) {
        for (const Transition *transition = transitions; transition < transitions + STEP_COUNT; transition++)
                if (SET_HAS(transition->verbs, verb) && IS_ONE_OF(state, transition->to))
                        return !transition_find(verb, state);
        return false;
}

SandboxState state_after(Verb verb, SandboxState state) {
        const Transition *transition = transition_find(verb, state);

        return transition && transition->to ? transition->to : state;
}

SandboxState state_heading_for(SandboxState state, SandboxState destination) {
        if (destination == state || destination == STATE_RUNNING)
                return destination;

        for (const Transition *transition = transitions; transition < transitions + STEP_COUNT; transition++)
                if (transition->to == destination)
                        return transition->passing;
        return destination;
}
