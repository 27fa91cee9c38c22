/* How sandboxctl's commands are declared. Each is a Command, which describes its operands and options and
 * names the function that runs it. Both the parsing of the command line and the help come from that
 * description. */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "shared/host/settings.h"

#define EXIT_USAGE 2

typedef struct Option {
    const char *name;       /* without the dashes */
    const char *value_name; /* NULL for a switch */
    const char *help;
} Option;

typedef struct Command Command;
typedef struct Verb Verb;

typedef struct Invocation {
    const Command *command;
    const Verb *verb; /* if the command has verbs; the verb is then still the first operand */
    Strv operands;
    Strv options; /* "name=value", in the order given */
    bool dev;     /* --dev; the settings then lead to the development backend's state */
    const char *url;
    Settings settings;
} Invocation;

/* One of the things that a command does, which its first operand chooses: `sandboxctl session open`. */
struct Verb {
    const char *name;
    const char *operands; /* those after the verb, as help shows them */
    const char *summary;
    const char *const *options; /* the names of the command's options that it takes, ending with NULL */
    size_t operand_count;
    int (*run)(const Invocation *inv, Error *err);
};

#define VERB_OPTIONS(...) ((const char *const[]){ __VA_ARGS__, NULL })

enum {
    COMMAND_DEV = 1 << 0,        /* takes --dev */
    COMMAND_URL = 1 << 1,        /* takes --url */
    COMMAND_ALWAYS_DEV = 1 << 2, /* as if --dev were given */
    COMMAND_TAKES_ARGV = 1 << 3, /* options end at the first operand */
};

struct Command {
    const char *name;
    const char *operands; /* as help shows them */
    const char *summary;
    const Option *options; /* ending with a row that has no name; may be NULL */
    size_t min_operands, max_operands;
    unsigned flags;
    int failure_status; /* the exit status for a negative return or bad usage; by default 1 and EXIT_USAGE */
    /* Returns the exit status, or a negative errno with err set. */
    int (*run)(const Invocation *inv, Error *err);
    /* A command has either these, ending with a row that has no name, or run and its counts of operands. */
    const Verb *verbs;
};

void command_register(const Command *command);

/* Defines a command and registers it before main() runs: DEFINE_COMMAND(get, .name = "get", ...) */
#define DEFINE_COMMAND(id, ...)                                    \
    static const Command id##_command = { __VA_ARGS__ };           \
    __attribute__((constructor)) static void id##_register(void) { \
        command_register(&id##_command);                           \
    }

/* All commands, in name order. */
const Command *const *command_list(size_t *ret_count);
/* Returns a command's own options, followed by the common ones that it takes. The caller frees the array. */
Option *command_options(const Command *command);

bool option_given(const Invocation *inv, const char *name);
/* Returns the last value given for the option, or fallback. */
const char *option_value(const Invocation *inv, const char *name, const char *fallback);
void option_values(const Invocation *inv, const char *name, Strv *values);
/* Leaves *value alone if the option was not given. */
int option_u64(const Invocation *inv, const char *name, uint64_t *value, Error *err);

/* Prints a document: indented on a terminal, else as one line. */
void print_json(const Json *json);
/* Flushes standard output, and fails if anything that was printed could not be written. */
int print_finish(Error *err);
