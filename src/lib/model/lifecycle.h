/* lifecycle.h: a sandbox's state machine: its states, the verbs that move it, and the transitions between
 * them.
 *
 * This is the only description of that machine. space-worker runs the transitions, space-api folds them over
 * a sandbox's queue to see where it is heading, and the build (src/schema/print-lifecycle.c) turns the states
 * and the verbs' properties into the database's constraints and functions. It does no I/O.
 *
 * A sandbox is at rest (running, paused, suspended, stopped, failed, deleted) or in a passing state, which
 * lasts while the worker runs a transition's step. */
#pragma once

#include "lib/model/row.h"

typedef enum SandboxState {
        STATE_NONE,
        STATE_CREATING,
        STATE_RUNNING,
        STATE_PAUSING,
        STATE_PAUSED,
        STATE_RESUMING,
        STATE_SUSPENDING,
        STATE_SUSPENDED,
        STATE_RESTORING,
        STATE_STOPPING,
        STATE_STOPPED,
        STATE_STARTING,
        STATE_DELETING,
        STATE_DELETED,
        STATE_FAILED,
        STATE_COUNT,
} SandboxState;

typedef enum Verb {
        VERB_NONE, /* Also a verb of a later release, which no transition of this one takes. */
        VERB_CREATE,
        VERB_PAUSE,
        VERB_RESUME,
        VERB_SUSPEND,
        VERB_RESTORE,
        VERB_STOP,
        VERB_KILL,
        VERB_START,
        VERB_WAKE, /* Resume, restore or start, whichever the state calls for. */
        VERB_UPDATE,
        VERB_GROW,
        VERB_CAPTURE,
        VERB_FORK,
        VERB_CHECKPOINT,
        VERB_ROLLBACK,
        VERB_ROLLBACK_AND_WAKE,
        VERB_ENABLE_SNAPSHOTS,
        VERB_DISABLE_SNAPSHOTS,
        VERB_MOVE,
        VERB_ARRIVE,
        VERB_DELETE,
        VERB_COUNT,
} Verb;

/* Sets of states or of verbs: SET_OF(STATE_RUNNING, STATE_PAUSED), IS_ONE_OF(verb, VERB_STOP, VERB_KILL). */
typedef uint64_t StateSet, VerbSet;
#define SET_OF_8(a, b, c, d, e, f, g, h, ...)                                                                \
        ((1ULL << (a) | 1ULL << (b) | 1ULL << (c) | 1ULL << (d) | 1ULL << (e) | 1ULL << (f) | 1ULL << (g) |  \
          1ULL << (h)) &                                                                                     \
         ~1ULL)
#define SET_OF(...) SET_OF_8(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0, 0)
#define SET_HAS(set, value) (((set) >> (value)) & 1)
#define IS_ONE_OF(value, ...) SET_HAS(SET_OF(__VA_ARGS__), value)

typedef enum VerbProperty {
        VERB_WAKES = 1 << 0, /* It leaves the sandbox running, so a queued one already has its memory. */
        VERB_LEAVES_GUEST = 1 << 1, /* A running guest goes on answering calls while it is carried out. */
        VERB_SAVES = 1 << 2,        /* It makes a snapshot, which a rack then uploads. */
        VERB_NEEDS_DISK = 1 << 3,   /* In a rack, the sandbox's disk must have arrived on its node first. */
} VerbProperty;

/* One for each piece of work that the worker can do. */
typedef enum Step {
        STEP_CREATE,
        STEP_PAUSE,
        STEP_RESUME,
        STEP_SUSPEND,
        STEP_RESTORE,
        STEP_STOP,
        STEP_KILL,
        STEP_START,
        STEP_UPDATE,
        STEP_GROW,
        STEP_CAPTURE,
        STEP_ROLLBACK,
        STEP_ROLLBACK_AND_WAKE,
        STEP_SET_CHECKPOINT_POLICY,
        STEP_MOVE,
        STEP_ARRIVE,
        STEP_DELETE,
        STEP_COUNT,
} Step;

typedef struct Transition {
        Step step;
        VerbSet verbs;
        StateSet from;
        /* Both are STATE_NONE if the sandbox keeps its state. */
        SandboxState passing; /* While the step runs. An interrupted operation is found in this state. */
        SandboxState to;
} Transition;

extern const NameTable state_names, verb_names;

/* NULL for STATE_NONE and VERB_NONE, which the parsers return for an unknown name. */
const char *state_name(SandboxState state);
const char *verb_name(Verb verb);
SandboxState state_parse(const char *name);
Verb verb_parse(const char *name);

bool verb_has(Verb verb, VerbProperty property);

/* The transition that the verb takes from that state, or NULL if there is none. */
const Transition *transition_find(Verb verb, SandboxState state);

/* Whether the sandbox is where the verb would take it, so that the verb succeeds with nothing to do. A verb
 * that has no transition and is not done already is a conflict. */
bool verb_is_done(Verb verb, SandboxState state);

/* The state after the verb has succeeded or been refused. */
SandboxState state_after(Verb verb, SandboxState state);

/* The state that users are told of for a sandbox which is heading for the destination: "stopping" for one
 * that will be stopped, say. */
SandboxState state_heading_for(SandboxState state, SandboxState destination);
