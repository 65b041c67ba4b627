/* offload.c: decides what is large, and runs it on a thread when it is the party's turn. jansson counts
 * references atomically, so a thread may share values that nobody changes. */
#include "lib/task/offload.h"

#include <sys/resource.h>

#include "lib/base/monitor.h"
#include "lib/task/semaphore.h"
#include "lib/task/thread.h"

/* A value with no text costs about as much time as this many bytes of a string. */
#define VALUE_COST 32

/* The loop and PostgreSQL go first when processors are short, but busy guests cannot starve the threads. */
#define THREAD_NICENESS 5

/* Subtracts the value's cost from the budget, and stops early once that is negative. */
/* NOLINTNEXTLINE(misc-no-recursion): each level uses some of the budget. */
static ssize_t spend(const json_t *value, ssize_t budget) {
        budget -= VALUE_COST + (ssize_t) json_string_length(value);

        for (size_t i = 0; budget >= 0 && i < json_array_size(value); i++)
                budget = spend(json_array_get(value, i), budget);
        for (void *member = json_object_iter((json_t *) value); budget >= 0 && member;
             member = json_object_iter_next((json_t *) value, member))
                budget = spend(json_object_iter_value(member),
                               budget - (ssize_t) json_object_iter_key_len(member));
        return budget;
}

bool json_is_large(const json_t *value) {
        return spend(value, OFFLOAD_SIZE) < 0;
}

typedef struct Job {
        int (*function)(void *userdata);
        void *userdata;
        int result;
        bool is_done;
} Job;

static void run_job(void *userdata) {
        Job *job = userdata;

        /* On Linux this changes the calling thread alone. */
        (void) setpriority(PRIO_PROCESS, 0, THREAD_NICENESS);
        job->result = job->function(job->userdata);
        job->is_done = true;
}

/* One party can have half of the processors. */
static Semaphore *threads(void) {
        static Semaphore semaphore = { .reserved = 1 };
        IN_MONITOR;

        if (semaphore.limit == 0)
                semaphore.limit = (size_t) MAX(sysconf(_SC_NPROCESSORS_ONLN) / 2, 1) + semaphore.reserved;
        return &semaphore;
}

int offload_if(bool is_large, int (*function)(void *userdata), void *userdata) {
        Job job = { function, .userdata = userdata };
        auto_permit Permit permit = {};

        if (!is_large || !task_current())
                return function(userdata);

        if (semaphore_acquire(threads(), NEVER, &permit) >= 0)
                (void) task_run_on_thread(run_job, &job);

        /* A wake that came meanwhile is meant for the caller's next park. */
        task_wake(task_current());
        return job.is_done ? job.result : function(userdata);
}

typedef struct Transformation {
        json_t *(*transform)(const json_t *value);
        const json_t *value;
        json_t *result;
} Transformation;

static int run_transformation(void *userdata) {
        Transformation *work = userdata;

        work->result = work->transform(work->value);
        return 0;
}

json_t *offload_transform(json_t *(*transform)(const json_t *value), const json_t *value) {
        Transformation work = { transform, .value = value };

        (void) offload_if(json_is_large(value), run_transformation, &work);
        return work.result;
}

/* Where the result goes depends on the function. */
typedef struct Conversion {
        const json_t *value;
        void *out;
} Conversion;

static int append_json(void *userdata) {
        const Conversion *work = userdata;

        return buffer_append_json(work->out, work->value);
}

int offload_buffer_append_json(Buffer *buffer, const json_t *value) {
        return offload_if(json_is_large(value), append_json, &(Conversion) { value, buffer });
}

static int hash_json(void *userdata) {
        const Conversion *work = userdata;

        return sha256_of_json(work->value, work->out);
}

int offload_sha256_of_json(const json_t *value, Digest *ret) {
        return offload_if(json_is_large(value), hash_json, &(Conversion) { value, ret });
}

typedef struct Decoding {
        const char *text;
        size_t length;
        Buffer *out;
} Decoding;

static int decode_base64(void *userdata) {
        const Decoding *work = userdata;

        return base64_decode(work->text, work->length, work->out);
}

int offload_base64_decode(const char *text, size_t length, Buffer *out) {
        return offload_if(length > OFFLOAD_SIZE, decode_base64, &(Decoding) { text, length, out });
}

static int decref(void *value) {
        json_decref(value);
        return 0;
}

static void decref_in_turn(void *value) {
        (void) offload_if(true, decref, value);
}

/* Freeing counts as a turn of the caller's party, so a party cannot make garbage faster than it is freed. */
void offload_json_decref(json_t *value) {
        Task *task;

        if (task_current() && json_is_large(value) && task_spawn(decref_in_turn, value, &task) >= 0)
                task_set_party(task, task_party());
        else
                json_decref(value);
}
