/* process.c: the life of a command, and the flow of its output.
 *
 * A command's output is kept in the guest as numbered chunks, so the host can lose its connection, restart or
 * suspend the VM, and then go on from the last chunk that it saw. When the reader lags, the agent stops
 * reading the pipes, and the command blocks as it would in a pipeline. When the reader leaves, it is given a
 * grace period to come back before output that it has not seen may be dropped.
 *
 * A command has ended when it has exited and its output is drained. Its record then stays for a while, so
 * that the host can still ask for the result. */
#include "agent/process/process.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "agent/process/cgroup.h"
#include "lib/base/text.h"

#define PROCESSES_MAX 4096
#define RECORD_LIFETIME (15 * MINUTE)

/* Children left in the background may keep the pipes open for good; the exit waits this long for them. */
#define DRAIN_TIME (200 * MSEC)

/* The exit of a command that was killed is reported when all its descendants are dead, or after this. */
#define KILL_TIME (10 * SEC)

/* Output is kept after it was sent, because what sits in socket buffers is lost when a stream breaks. */
#define OUTPUT_KEPT_MAX (16 * MIB)
#define OUTPUT_TOTAL_MAX (32 * MIB)
#define OUTPUT_UNSENT_MAX (256 * KIB)
/* This much may pile up for a reader that has left. Most commands never reach it. */
#define OUTPUT_UNSENT_IN_GRACE_MAX (4 * MIB)
#define READER_GRACE (30 * SEC)

#define TIMED_OUT_EXIT_CODE 124

static void drop_source(sd_event_source **source) {
        *source = sd_event_source_disable_unref(*source);
}

static void arm(Process *process, sd_event_source **timer, usec_t span, sd_event_time_handler_t handler) {
        drop_source(timer);
        (void) sd_event_add_time(process->agent->event, timer, CLOCK_MONOTONIC, (uint64_t) after(span), MSEC,
                                 handler, process);
}

static bool has_ended(const Process *process) {
        return process->state == PROCESS_EXITED || process->state == PROCESS_FAILED;
}

static void process_free(Process *process) {
        TAILQ_REMOVE(&process->agent->processes, process, link);
        process->agent->n_processes--;
        drop_source(&process->report);
        drop_source(&process->pipes[0]);
        drop_source(&process->pipes[1]);
        drop_source(&process->timer);
        drop_source(&process->grace);
        input_done(&process->input);
        output_done(&process->output);
        json_decref(process->description);
        (void) cgroup_remove(process->group);
        free(process);
}

DEFINE_CLEANUP(Process *, process_free)

/* Frees the record of a command that has ended. It keeps one that has a reader, or whose children still run:
 * they need its pipes, and can be killed through it. */
static bool try_forget(Process *process) {
        if (!has_ended(process) || !LIST_EMPTY(&process->readers) || cgroup_remove(process->group) == -EBUSY)
                return false;

        process_free(process);
        return true;
}

static void forget_down_to(Agent *agent, size_t count) {
        for (Process *next, *p = TAILQ_FIRST(&agent->processes); p && agent->n_processes > count; p = next) {
                next = TAILQ_NEXT(p, link);
                try_forget(p);
        }
}

void process_forget_ended(Agent *agent) {
        forget_down_to(agent, 0);
}

Process *process_find(const Agent *agent, const char *id) {
        Process *process;

        TAILQ_FOREACH(process, &agent->processes, link)
                if (field_is(process->description, "process_id", id))
                        return process;
        return NULL;
}

static bool is_named_by(const Process *process, const json_t *request) {
        return field_is(process->description, "process_id", field_text(request, "process_id")) ||
               field_is(process->description, "tag", field_text(request, "tag")) ||
               field_int(request, "pid") == process->pid;
}

Process *process_select(const Agent *agent, const json_t *request) {
        Process *process;

        TAILQ_FOREACH(process, &agent->processes, link)
                if (has_ended(process)
                            ? process->state == PROCESS_EXITED && field_is(process->description, "process_id",
                                                                           field_text(request, "process_id"))
                            : is_named_by(process, request))
                        return process;
        return NULL;
}

/* Returns the last chunk that may be dropped, because no reader is waiting for it. */
static int64_t last_delivered(const Process *process) {
        if (!LIST_EMPTY(&process->readers))
                return LIST_FIRST(&process->readers)->seq;
        return process->grace ? process->departed_seq : process->output.last_seq;
}

void process_update_flow(Process *process) {
        size_t limit = process->grace ? OUTPUT_UNSENT_IN_GRACE_MAX : OUTPUT_UNSENT_MAX;
        bool held =
                !has_ended(process) && output_cost_after(&process->output, last_delivered(process)) >= limit;

        for (size_t i = 0; i < ELEMENTSOF(process->pipes); i++)
                if (process->pipes[i])
                        sd_event_source_set_enabled(process->pipes[i], held ? SD_EVENT_OFF : SD_EVENT_ON);
}

static void notify_readers(Process *process) {
        for (Reader *next, *reader = LIST_FIRST(&process->readers); reader; reader = next) {
                next = LIST_NEXT(reader, link);
                reader->changed(reader);
        }
        process_update_flow(process);
}

/* Drops old output. Above the limit for the whole guest, ended commands lose theirs first, and then the
 * running ones. */
static void trim_output(Process *writer) {
        size_t total = 0;
        Process *process;

        output_trim(&writer->output, OUTPUT_KEPT_MAX, last_delivered(writer));
        TAILQ_FOREACH(process, &writer->agent->processes, link)
                total += output_cost_after(&process->output, 0);

        for (int pass = 0; pass < 2 && total > OUTPUT_TOTAL_MAX; pass++)
                TAILQ_FOREACH(process, &writer->agent->processes, link) {
                        if (total <= OUTPUT_TOTAL_MAX || has_ended(process) != (pass == 0))
                                continue;

                        size_t cost = output_cost_after(&process->output, 0);
                        output_trim(&process->output, cost - MIN(cost, total - OUTPUT_TOTAL_MAX),
                                    last_delivered(process));
                        total -= cost - output_cost_after(&process->output, 0);
                }
}

/* Returns how much it read. */
static size_t read_pipe(Process *process, size_t index) {
        static char data[FRAME_OUTPUT_MAX];

        ssize_t size = read(sd_event_source_get_io_fd(process->pipes[index]), data, sizeof(data));
        if (size == 0 || (size < 0 && errno != EAGAIN))
                drop_source(&process->pipes[index]);
        if (size <= 0)
                return 0;

        /* Output that comes after the end is discarded. It is still read, because a closed pipe would kill
         * children in the background. */
        if (!has_ended(process)) {
                (void) output_append(&process->output, index == 0 ? FRAME_STDOUT : FRAME_STDERR, data,
                                     (size_t) size);
                trim_output(process);
        }
        return (size_t) size;
}

static int on_expiry(sd_event_source *, uint64_t, void *process) {
        if (!try_forget(process))
                arm(process, &((Process *) process)->timer, RECORD_LIFETIME, on_expiry);
        return 0;
}

static void end(Process *process, ProcessState state) {
        process->state = state;
        process->ended_at = wall_clock();
        input_done(&process->input);
        arm(process, &process->timer, RECORD_LIFETIME, on_expiry);
        notify_readers(process);
        (void) cgroup_remove(process->group);
}

static bool is_still_dying(const Process *process) {
        return process->killed_at > 0 && monotonic() < process->killed_at + KILL_TIME &&
               cgroup_remove(process->group) == -EBUSY;
}

static int on_drained(sd_event_source *, uint64_t, void *userdata) {
        Process *process = userdata;

        if (is_still_dying(process)) {
                arm(process, &process->timer, DRAIN_TIME, on_drained);
                return 0;
        }

        /* What the pipes hold now was written before the deadline, so it is taken however slow the reader
         * is. */
        for (size_t i = 0; i < ELEMENTSOF(process->pipes); i++) {
                /* FIONREAD does not count all that a terminal holds. */
                int left = process->pipes[i] ? FRAME_OUTPUT_MAX : 0;

                if (process->pipes[i] && !process->input.is_terminal)
                        (void) ioctl(sd_event_source_get_io_fd(process->pipes[i]), FIONREAD, &left);
                for (size_t count = 1; left > 0 && count > 0; left -= (int) count)
                        count = read_pipe(process, i);
        }
        end(process, PROCESS_EXITED);
        return 0;
}

/* Moves the state on. The report of the exec(), the exit and the ends of the pipes may come in any order. */
static void advance(Process *process) {
        if (process->state == PROCESS_RUNNING && process->reaped) {
                process->state = PROCESS_DRAINING;
                arm(process, &process->timer, DRAIN_TIME, on_drained);
        }
        if (process->state == PROCESS_DRAINING && !process->pipes[0] && !process->pipes[1] &&
            !is_still_dying(process))
                end(process, PROCESS_EXITED);
        else
                notify_readers(process);
}

static int on_output(sd_event_source *source, int, uint32_t, void *userdata) {
        Process *process = userdata;

        read_pipe(process, source == process->pipes[0] ? 0 : 1);
        advance(process);
        return 0;
}

static int on_report(sd_event_source *, int fd, uint32_t, void *userdata) {
        Process *process = userdata;

        ssize_t size = read(fd, &process->failure, sizeof(process->failure));
        if (size < 0 && errno == EAGAIN)
                return 0;

        drop_source(&process->report);
        if (size > 0) {
                text_make_printable(process->failure.message);
                end(process, PROCESS_FAILED);
        } else {
                process->state = PROCESS_RUNNING;
                advance(process);
        }
        return 0;
}

void process_reaped(Agent *agent, pid_t pid, int wait_status) {
        Process *process;

        TAILQ_FOREACH(process, &agent->processes, link)
                if (process->pid == pid && !process->reaped) {
                        process->reaped = true;
                        process->wait_status = wait_status;
                        advance(process);
                        return;
                }
}

int process_signal(Process *process, int signal) {
        if (signal == SIGKILL) {
                process->killed_at = monotonic();

                /* It is also killed by its PID, since it may not have entered its cgroup yet, or may have
                 * left it. */
                if (!process->reaped)
                        (void) kill(process->pid, SIGKILL);
                int r = cgroup_kill(process->group);
                return r == -ENOENT ? 0 : r;
        }

        /* Once it is reaped, its PID may be someone else's. */
        if (process->reaped || kill(-process->pid, signal) >= 0)
                return 0;
        return checked(kill(process->pid, signal));
}

static int on_timeout(sd_event_source *, uint64_t, void *userdata) {
        Process *process = userdata;

        process->timed_out = !process->reaped;
        (void) process_signal(process, SIGKILL);
        return 0;
}

static int watch_pipe(Process *process, sd_event_source **source, int fd, sd_event_io_handler_t handler) {
        int r = sd_event_add_io(process->agent->event, source, fd, EPOLLIN, handler, process);
        if (r < 0) {
                fd_close(&fd);
                return r;
        }
        return sd_event_source_set_io_fd_own(*source, true);
}

int process_start(Agent *agent, const char *id, const json_t *start, Process **ret) {
        forget_down_to(agent, PROCESSES_MAX - 1);
        if (agent->n_processes >= PROCESSES_MAX)
                return -EAGAIN;

        auto_cleanup(process_freep) Process *process = malloc(sizeof(Process));
        if (!process)
                return -ENOMEM;

        *process = (Process) {
                .agent = agent,
                .group = ++agent->last_group,
                .description = json_merge(json_pack("{ss}", "process_id", id),
                                          json_pick(start, "command", "cwd", "user", "tag")),
        };
        TAILQ_INSERT_TAIL(&agent->processes, process, link);
        agent->n_processes++;
        if (!process->description)
                return -ENOMEM;
        if (!field(start, "user"))
                json_object_set(process->description, "user", field(agent->activation, "user"));

        if (field_bool(start, "list_env"))
                json_object_set(process->description, "env", field(start, "env"));

        Spawned child;
        int r = cgroup_create(process->group, field_int(agent->activation, "max_processes"));
        if (r >= 0)
                r = spawn_command(start, agent->activation, process->group, &child);
        if (r < 0)
                return r;

        process->pid = child.pid;
        int report = watch_pipe(process, &process->report, child.report, on_report);
        int out = watch_pipe(process, &process->pipes[0], child.output[0], on_output);
        int err =
                child.output[1] < 0 ? 0 : watch_pipe(process, &process->pipes[1], child.output[1], on_output);
        int in = child.input < 0
                         ? 0
                         : input_open(&process->input, agent->event, child.input, field(start, "pty"));
        if (report < 0 || out < 0 || err < 0 || in < 0) {
                (void) process_signal(process, SIGKILL);
                return -ENOMEM;
        }

        if (field_int(start, "timeout_usec") > 0)
                arm(process, &process->timer, field_int(start, "timeout_usec"), on_timeout);
        *ret = TAKE_PTR(process);
        return 0;
}

json_t *process_result(const Process *process) {
        int status = process->wait_status;

        if (process->timed_out)
                return json_pack("{si ss}", "exit_code", TIMED_OUT_EXIT_CODE, "status", "timed_out");
        if (WIFSIGNALED(status))
                return json_pack("{si ss si}", "exit_code", 128 + WTERMSIG(status), "status", "signaled",
                                 "signal", WTERMSIG(status));
        return json_pack("{si ss}", "exit_code", WEXITSTATUS(status), "status", "exited");
}

json_t *process_to_json(const Process *process) {
        json_t *record =
                json_merge(json_pack("{si}", "pid", process->pid), json_incref(process->description));
        if (process->state != PROCESS_EXITED)
                return record;

        record = json_merge(record, json_pack("{sI}", "ended_usec", (json_int_t) process->ended_at));
        return json_merge(record, process_result(process));
}

void process_attach(Process *process, Reader *reader) {
        reader->process = process;
        LIST_INSERT_HEAD(&process->readers, reader, link);
        drop_source(&process->grace);
}

static int on_grace_over(sd_event_source *, uint64_t, void *userdata) {
        Process *process = userdata;

        drop_source(&process->grace);
        process_update_flow(process);
        return 0;
}

void process_detach(Reader *reader) {
        Process *process = TAKE_PTR(reader->process);
        if (!process)
                return;

        LIST_REMOVE(reader, link);
        if (LIST_EMPTY(&process->readers) &&
            (!has_ended(process) || reader->seq < process->output.last_seq)) {
                process->departed_seq = reader->seq;
                arm(process, &process->grace, READER_GRACE, on_grace_over);
        }
        process_update_flow(process);
}
