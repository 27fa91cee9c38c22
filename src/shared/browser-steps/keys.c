#include "shared/browser-steps/keys.h"

#include <ctype.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"

static const Key named_keys[] = {
    { "Alt", "AltLeft", "", 18, MODIFIER_ALT },
    { "Control", "ControlLeft", "", 17, MODIFIER_CONTROL },
    { "Meta", "MetaLeft", "", 91, MODIFIER_META },
    { "Shift", "ShiftLeft", "", 16, MODIFIER_SHIFT },
    { "Backspace", "Backspace", "", 8 },
    { "Tab", "Tab", "", 9 },
    { "Enter", "Enter", "\r", 13 },
    { "Escape", "Escape", "", 27 },
    { " ", "Space", " ", 32 },
    { "PageUp", "PageUp", "", 33 },
    { "PageDown", "PageDown", "", 34 },
    { "End", "End", "", 35 },
    { "Home", "Home", "", 36 },
    { "ArrowLeft", "ArrowLeft", "", 37 },
    { "ArrowUp", "ArrowUp", "", 38 },
    { "ArrowRight", "ArrowRight", "", 39 },
    { "ArrowDown", "ArrowDown", "", 40 },
    { "Insert", "Insert", "", 45 },
    { "Delete", "Delete", "", 46 },
};

/* The keys that type a digit or a sign. Each has two characters: without Shift, and with it. */
static const struct {
    char characters[3];
    const char *code;
    unsigned number;
} sign_keys[] = {
    { "0)", "Digit0", 48 },      { "1!", "Digit1", 49 },        { "2@", "Digit2", 50 },
    { "3#", "Digit3", 51 },      { "4$", "Digit4", 52 },        { "5%", "Digit5", 53 },
    { "6^", "Digit6", 54 },      { "7&", "Digit7", 55 },        { "8*", "Digit8", 56 },
    { "9(", "Digit9", 57 },      { ";:", "Semicolon", 186 },    { "=+", "Equal", 187 },
    { ",<", "Comma", 188 },      { "-_", "Minus", 189 },        { ".>", "Period", 190 },
    { "/?", "Slash", 191 },      { "`~", "Backquote", 192 },    { "[{", "BracketLeft", 219 },
    { "\\|", "Backslash", 220 }, { "]}", "BracketRight", 221 }, { "'\"", "Quote", 222 },
    { "  ", "Space", 32 },
};

#define FUNCTION_KEYS 12
#define KEY_NUMBER_F1 112

Key key_for_character(const char *character, size_t length) {
    Key key = { 0 };
    unsigned char c = (unsigned char) *character;

    memcpy(key.name, character, length);
    memcpy(key.text, character, length);
    if (c < 0x80 && isalpha(c)) {
        key.number = (unsigned) toupper(c);
        (void) snprintf(key.code, sizeof key.code, "Key%c", toupper(c));
    }
    for (size_t i = 0; i < ELEMENTS(sign_keys); i++)
        if (memchr(sign_keys[i].characters, c, 2)) {
            key.number = sign_keys[i].number;
            (void) snprintf(key.code, sizeof key.code, "%s", sign_keys[i].code);
        }
    return key;
}

static int key_parse(const char *name, Key *ret, Error *err) {
    size_t length = strlen(name);
    uint32_t character;
    uint64_t number;

    if (length > 0 && utf8_decode(name, length, &character) == length && !unicode_is_control(character)) {
        *ret = key_for_character(name, length);
        return 0;
    }
    if (name[0] == 'F' && parse_u64(name + 1, &number) >= 0 && number >= 1 && number <= FUNCTION_KEYS) {
        *ret = (Key){ .number = KEY_NUMBER_F1 + (unsigned) number - 1 };
        (void) snprintf(ret->name, sizeof ret->name, "F%u", (unsigned) number);
        memcpy(ret->code, ret->name, sizeof ret->code);
        return 0;
    }
    if (streq(name, "Ctrl") || streq(name, "ControlOrMeta"))
        name = "Control";

    const char *near = NULL;
    for (const Key *key = named_keys; key < named_keys + ELEMENTS(named_keys); key++) {
        const char *known = key->modifier ? key->name : key->code;
        if (streq(name, known)) {
            *ret = *key;
            return 0;
        }
        if (text_is_near(name, known))
            near = known;
    }
    if (near)
        return refuse(err, -EINVAL, "\"%s\" is not a key; did you mean \"%s\"?", name, near);
    return refuse(err, -EINVAL,
                  "\"%s\" is not a key; give one character, or a name such as Enter, Tab or ArrowDown", name);
}

int chord_parse(const char *text, Chord *ret, Error *err) {
    Chord chord = { 0 };
    unsigned held = 0;

    for (;;) {
        /* A name has at least one character, which lets "Control++" mean the plus key. */
        size_t length = *text ? 1 + strcspn(text + 1, "+") : 0;
        autofree char *name = xmemdup0(text, length);
        Key *key = &chord.keys[chord.count++];

        int r = key_parse(name, key, err);
        if (r < 0)
            return r;
        if (key->modifier & held)
            return refuse(err, -EINVAL, "\"%s\" is given twice", name);
        if (text[length] == '\0')
            break;
        if (!key->modifier)
            return refuse(err, -EINVAL, "only Control, Shift, Alt and Meta can come before a \"+\"");
        held |= key->modifier;
        text += length + 1;
    }
    *ret = chord;
    return 0;
}
