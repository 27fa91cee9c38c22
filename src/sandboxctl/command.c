#include "sandboxctl/command.h"

#include <poll.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/envfile.h"
#include "base/fd.h"
#include "base/text.h"

static const Command **commands;
static size_t command_count;

void command_register(const Command *command) {
    (void) ARRAY_PUSH(commands, command_count);

    size_t at = command_count - 1;
    for (; at > 0 && strcmp(commands[at - 1]->name, command->name) > 0; at--)
        commands[at] = commands[at - 1];
    commands[at] = command;
}

const Command *const *command_list(size_t *ret_count) {
    *ret_count = command_count;
    return commands;
}

Option *command_options(const Command *command) {
    Option *options = NULL;
    size_t count = 0;

    for (const Option *o = command->options; o && o->name; o++)
        *ARRAY_PUSH(options, count) = *o;
    if (command->flags & COMMAND_DEV)
        *ARRAY_PUSH(options, count) = (Option){ "dev", NULL, "Use the development backend" };
    if (command->flags & COMMAND_URL)
        *ARRAY_PUSH(options, count) = (Option){ "url", "URL", "Use a worker, with SANDBOX_WORKER_TOKEN" };
    *ARRAY_PUSH(options, count) = (Option){ "help", NULL, "Show this help" };
    (void) ARRAY_PUSH(options, count);
    return options;
}

bool option_given(const Invocation *inv, const char *name) {
    return envfile_get(&inv->options, name);
}

const char *option_value(const Invocation *inv, const char *name, const char *fallback) {
    const char *value = envfile_get(&inv->options, name);
    return value ? value : fallback;
}

void option_values(const Invocation *inv, const char *name, Strv *values) {
    STRV_FOREACH (option, &inv->options) {
        const char *rest = startswith(option, name);
        if (rest && *rest == '=')
            strv_add(values, rest + 1);
    }
}

int option_u64(const Invocation *inv, const char *name, uint64_t *value, Error *err) {
    const char *text = option_value(inv, name, NULL);
    if (text && parse_u64(text, value) < 0)
        return refuse(err, -EINVAL, "--%s takes a whole number, not \"%s\"", name, text);
    return 0;
}

static int print_errno = EIO;

int print_finish(Error *err) {
    if (fflush(stdout) != 0)
        print_errno = errno;

    /* It is no failure if the reader has closed the pipe, as head does once it has read enough. */
    int events = fd_wait(STDOUT_FILENO, 0, 0);
    bool has_left = events > 0 && events & (POLLERR | POLLHUP);
    return ferror(stdout) && !has_left ? fail(err, -print_errno, "write to standard output") : 0;
}

void print_json(const Json *json) {
    autofree char *text = json_to_string(json, isatty(STDOUT_FILENO) ? JSON_PRETTY : JSON_COMPACT);
    if (puts(text) < 0)
        print_errno = errno;
}
