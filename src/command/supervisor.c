/* SPDX-License-Identifier: MIT */
#include "command/supervisor.h"

#include "base/devices.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define POLL_MICROSECONDS 2000
#define GRACE_SECONDS 0.5 /* for a child to remove its unfinished output */

/* Shared with the child, so that the parent can name the device of one that never reports. */
struct child {
    struct run run;
    struct settings settings;
    atomic_bool reporting;
};

/* The first child, which finds the devices for the others. */
struct listing {
    struct child child;
    struct device_list devices;
};

struct shared {
    struct listing listing;
    struct child workers[MAX_DEVICES];
};

struct family {
    const struct request *request;
    double deadline;
    struct child *children;
    pid_t processes[MAX_DEVICES];
    int status;
};

static void note_status(struct family *family, int status)
{
    static const int gravest_first[] = {EXIT_WRONG, EXIT_DEVICE, EXIT_SLOW, EXIT_MEMORY,
                                        EXIT_BUSY,  EXIT_FILE,   EXIT_USAGE};

    for (size_t i = 0; i < sizeof gravest_first / sizeof *gravest_first; i++) {
        if (gravest_first[i] == family->status || gravest_first[i] == status) {
            family->status = gravest_first[i];
            return;
        }
    }
}

/* Reports in the place of a child. If that has begun to report, it adds only the error. */
static void report_for(struct family *family, size_t i, int status, const char *cause)
{
    struct child *child = &family->children[i];
    struct settings settings = child->settings;
    struct run run;

    note_status(family, status);
    if (atomic_exchange(&child->reporting, true))
        settings.json = false;
    run_begin(&run, &settings);
    run.started = child->run.started;
    run.index = child->run.index;
    run.facts = child->run.facts;
    memcpy(run.driver, child->run.driver, sizeof run.driver);
    run_record(&run, status, "%s%s%s", run.facts.name, run.facts.name[0] ? ": " : "", cause);
    run_end(&run);
}

static void start(struct family *family, size_t i, const struct settings *settings,
                  device_work *work)
{
    struct child *child = &family->children[i];

    child->settings = *settings;
    child->reporting = false;
    run_begin(&child->run, &child->settings);
    fflush(stdout);
    family->processes[i] = fork();
    if (family->processes[i] == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        work(&child->run, family->request);
        exit(atomic_exchange(&child->reporting, true) ? EXIT_SLOW : run_end(&child->run));
    }
    if (family->processes[i] < 0)
        report_for(family, i, EXIT_MEMORY, "cannot start a process");
}

/* Returns whether any child is still running. Those that are `overdue` have been reported. */
static bool collect(struct family *family, size_t count, bool overdue)
{
    bool running = false;

    for (size_t i = 0; i < count; i++) {
        int outcome;

        if (family->processes[i] <= 0)
            continue;
        if (waitpid(family->processes[i], &outcome, WNOHANG) <= 0) {
            running = true;
            continue;
        }
        family->processes[i] = 0;
        if (overdue)
            continue;
        if (WIFSIGNALED(outcome) && WTERMSIG(outcome) == SIGPIPE)
            raise(SIGPIPE);
        if (WIFEXITED(outcome) && WEXITSTATUS(outcome) <= EXIT_BUSY &&
            family->children[i].reporting)
            note_status(family, WEXITSTATUS(outcome));
        else
            report_for(family, i, EXIT_DEVICE,
                       WIFSIGNALED(outcome) ? strsignal(WTERMSIG(outcome))
                                            : "the work ended abnormally");
    }
    return running;
}

static void wait_until(struct family *family, size_t count, double time, bool overdue)
{
    while (collect(family, count, overdue) && now() < time)
        usleep(POLL_MICROSECONDS);
}

static void signal_all(const struct family *family, size_t count, int signal)
{
    for (size_t i = 0; i < count; i++) {
        if (family->processes[i] > 0)
            kill(family->processes[i], signal);
    }
}

/* A child that is stuck in the kernel may never die, so nothing waits for that. */
static void finish(struct family *family, size_t count)
{
    char cause[64];

    wait_until(family, count, family->deadline, false);
    snprintf(cause, sizeof cause, "not done after --timeout, %g s", family->request->check.timeout);
    for (size_t i = 0; i < count; i++) {
        if (family->processes[i] > 0)
            report_for(family, i, EXIT_SLOW, cause);
    }
    signal_all(family, count, SIGTERM);
    wait_until(family, count, now() + GRACE_SECONDS, true);
    signal_all(family, count, SIGKILL);
}

/* Runs in a child. It reports only a failure, because the devices' reports follow. */
static int find_devices(struct run *run, const struct request *request)
{
    struct listing *listing = (struct listing *)run;
    const struct check_settings *check = &request->check;
    gpuvec_status status;
    int count;

    if (check->expects_gpus) {
        status = gpuvec_device_count(&count);
        if ((size_t)count != check->expected_gpus)
            run_record(run, EXIT_DEVICE, "expected %zu GPUs and found %d%s%s", check->expected_gpus,
                       count, status ? ": " : "", status ? gpuvec_last_error() : "");
    }
    if (request->common.several_devices)
        run_check(run, spell_out_devices(request->common.device, &listing->devices));
    if (!run->status)
        listing->child.settings.json = false;
    return run->status;
}

int supervise(const struct request *request, device_work *work)
{
    const struct check_settings *check = &request->check;
    struct settings settings = request->common;
    struct shared *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct family family = {.request = request,
                            .deadline = check->timeout > 0 ? now() + check->timeout : INFINITY};
    bool each = settings.several_devices;
    size_t count = 1;

    if (shared == MAP_FAILED) {
        fprintf(stderr, "%s: %s\n", settings.name, strerror(errno));
        return EXIT_MEMORY;
    }
    signal(SIGCHLD, SIG_DFL); /* if ignored, children would leave no status */
    if (each || check->expects_gpus) {
        family.children = &shared->listing.child;
        start(&family, 0, &settings, find_devices);
        finish(&family, 1);
    }
    /* With a GPU missing, the others are still worth a report. */
    if (each)
        count = shared->listing.devices.count;
    else if (family.status && check->task != TASK_LIST)
        count = 0;
    family.children = shared->workers;
    settings.several_devices = count > 1;
    for (size_t i = 0; i < count; i++) {
        if (each)
            settings.device = shared->listing.devices.names[i];
        start(&family, i, &settings, work);
    }
    finish(&family, count);
    return family.status;
}
