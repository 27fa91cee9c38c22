/* Parses key names, such as "Enter", "a" or "Control+Shift+ArrowLeft", for a US keyboard. */
#pragma once

#include "base/error.h"

/* The values are those of the DevTools protocol. */
enum {
    MODIFIER_ALT = 1 << 0,
    MODIFIER_CONTROL = 1 << 1,
    MODIFIER_META = 1 << 2,
    MODIFIER_SHIFT = 1 << 3,
};

typedef struct Key {
    char name[16];     /* KeyboardEvent.key */
    char code[16];     /* KeyboardEvent.code; empty for a character that the keyboard lacks */
    char text[5];      /* the text that the key types, if any */
    unsigned number;   /* KeyboardEvent.keyCode */
    unsigned modifier; /* the key's MODIFIER_* bit, or 0 if it is not a modifier */
} Key;

#define CHORD_KEYS_MAX 5

/* A combination of keys. They are pressed in this order, and released in the reverse order. */
typedef struct Chord {
    Key keys[CHORD_KEYS_MAX];
    size_t count;
} Chord;

int chord_parse(const char *text, Chord *ret, Error *err);
/* Returns the key that types one UTF-8 character, which is length bytes long. */
Key key_for_character(const char *character, size_t length);
