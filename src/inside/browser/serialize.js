// Turns the value of a caller's expression, which is `this`, into JSON text. A function is called first, and a
// promise is awaited. With `asCondition`, the text says only whether the outcome is truthy.
async function serialize(arg, asCondition) {
    "use strict";
    const outcome = await (typeof this === "function" ? this(arg) : this);
    if (asCondition) return outcome ? "true" : "false";

    // JSON would turn each of these into {}, or throw.
    const replace = (key, value) => {
        if (typeof value === "bigint") return String(value);
        if (value instanceof Error) return { name: value.name, message: value.message };
        if (value instanceof Node) return value.outerHTML ?? value.textContent;
        if (value instanceof Map) return Object.fromEntries(value);
        if (value instanceof Set || value instanceof NodeList || value instanceof HTMLCollection) return [...value];
        return value;
    };
    return JSON.stringify(outcome, replace) ?? "null";
}
