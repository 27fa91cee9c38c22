/* Key names, as in "Enter", "a" or "Control+Shift+ArrowLeft", for a US keyboard. */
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
    char text[5];      /* what it types, if anything */
    unsigned number;   /* KeyboardEvent.keyCode */
    unsigned modifier; /* the one that it holds, if it is such a key */
} Key;

#define CHORD_KEYS_MAX 5

/* Keys that go down in this order, and come up in the reverse. */
typedef struct Chord {
    Key keys[CHORD_KEYS_MAX];
    size_t count;
} Chord;

int chord_parse(const char *text, Chord *ret, Error *err);
/* The key that types one UTF-8 character of this length. */
Key key_for_character(const char *character, size_t length);
