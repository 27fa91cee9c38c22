// Finds a step's element and checks, once, whether it is ready for the task. This runs in an isolated world,
// where the page's scripts cannot have replaced any built-in. It returns {value} on success, {wait: reason} if
// a later attempt may succeed, and {fail: reason} if none can.
async function probe(task, { selector, text, state, append }) {
    const normalize = (s) => s.replace(/\s+/g, " ").trim();
    const parentOf = (node) => node.assignedSlot ?? node.parentElement ?? node.getRootNode().host;
    const nameOf = (e) => `<${e.localName}${e.id ? ` id="${e.id.slice(0, 64)}"` : ""}>`;

    function isWithin(node, ancestor) {
        while (node && node !== ancestor) node = parentOf(node);
        return !!node;
    }

    function queryCss(css, root = document) {
        const hosts = [...root.querySelectorAll("*")].filter((e) => e.shadowRoot);
        return [...root.querySelectorAll(css), ...hosts.flatMap((host) => queryCss(css, host.shadowRoot))];
    }

    function queryXpath(xpath) {
        const found = document.evaluate(xpath, document, null, XPathResult.ORDERED_NODE_SNAPSHOT_TYPE);
        const nodes = Array.from({ length: found.snapshotLength }, (_, i) => found.snapshotItem(i));
        return nodes.map((node) => (node instanceof Element ? node : node.parentElement)).filter(Boolean);
    }

    const texts = new Map();
    function textOf(node) {
        if (node instanceof Text) return node.data;
        if (!(node instanceof Element) || node.matches("head, script, style, noscript")) return "";
        if (node.matches("input:is([type=submit], [type=button], [type=reset])")) return node.value;
        if (!texts.has(node))
            texts.set(node, [...node.childNodes, ...(node.shadowRoot?.childNodes ?? [])].map(textOf).join(""));
        return texts.get(node);
    }

    function hasText(wanted) {
        const part = normalize(wanted).toLowerCase();
        return (e) => normalize(textOf(e)).toLowerCase().includes(part);
    }

    // The innermost elements that pass the test.
    function queryText(test) {
        const all = queryCss("body, body *, :host *").filter(test);
        const parents = new Set(all.map((e) => e.parentElement ?? e.getRootNode().host));
        return all.filter((e) => !parents.has(e));
    }

    function query() {
        let match;
        if (!selector) return text ? queryText(hasText(text)) : [];
        if ((match = /^text=(["'])(.*)\1$/s.exec(selector)))
            return queryText((e) => normalize(textOf(e)) === normalize(match[2]));
        if ((match = /^text=(.*)$/s.exec(selector))) return queryText(hasText(match[1]));
        if (/^(xpath=|\(*\/\/)/.test(selector)) return queryXpath(selector.replace(/^xpath=/, ""));

        const css = selector.replace(/^css=/, "");
        if ((match = /^(.+):has-text\((["'])(.*)\2\)$/s.exec(css))) return queryCss(match[1]).filter(hasText(match[3]));
        return queryCss(css);
    }

    function isVisible(e) {
        if (getComputedStyle(e).display === "contents") {
            const contents = document.createRange();
            contents.selectNodeContents(e);
            const hasText = [...e.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim());
            return (hasText && contents.getBoundingClientRect().width > 0) || [...e.children].some(isVisible);
        }
        const { width, height } = e.getBoundingClientRect();
        return width > 0 && height > 0 && e.checkVisibility({ visibilityProperty: true });
    }

    const controlOf = (e) => (e instanceof HTMLLabelElement && e.control) || e;
    const isDisabled = (e) =>
        !!controlOf(e).closest(":is(button, input, select, textarea, option):disabled, [aria-disabled=true]");

    async function isStable(e) {
        const box = () => new Promise(requestAnimationFrame).then(() => JSON.stringify(e.getBoundingClientRect()));
        return (await box()) === (await box()) && e.isConnected;
    }

    // The middle of each part of the element that is in view. A link that wraps has several parts.
    function pointsOf(e) {
        return [...e.getClientRects()].flatMap((r) => {
            const [left, right] = [Math.max(r.left, 0), Math.min(r.right, innerWidth)];
            const [top, bottom] = [Math.max(r.top, 0), Math.min(r.bottom, innerHeight)];
            return right > left && bottom > top ? [{ x: (left + right) / 2, y: (top + bottom) / 2 }] : [];
        });
    }

    function elementAt({ x, y }) {
        let hit = document.elementFromPoint(x, y);
        for (let inner; (inner = hit?.shadowRoot?.elementFromPoint(x, y)) && inner !== hit;) hit = inner;
        return hit;
    }

    // Finds a point where a click would reach the element. If something covers it, such as a sticky bar,
    // scrolling it to another position may uncover it.
    async function aim(e) {
        const target = e.closest("button, a, [role=button], [role=link]") ?? e;
        const reaches = (hit) => isWithin(hit, target) || hit?.closest("label")?.control === e;
        let cover;
        for (const block of ["nearest", "center", "end", "start"]) {
            e.scrollIntoView({ block, inline: "nearest", behavior: "instant" });
            if (!(await isStable(e))) return { wait: "the element is still moving" };
            for (const point of pointsOf(e)) {
                cover = elementAt(point);
                if (reaches(cover)) return { value: point };
            }
        }
        return { wait: cover ? `the element is covered by ${nameOf(cover)}` : "the element is out of view" };
    }

    // Sets the value directly. A person fills such a control in through a picker, so there are no keys to press.
    function assign(e, value) {
        e.value = value;
        if (e.value.toLowerCase() !== value.toLowerCase())
            return { fail: `the text is not a valid value for an input of type ${e.type}` };
        e.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
        e.dispatchEvent(new Event("change", { bubbles: true }));
        return { value: "filled" };
    }

    function choose(select) {
        const options = [...select.options].filter((option) => !option.disabled);
        const option = options.find((o) => o.value === text) ?? options.find((o) => o.label === normalize(text));
        return option ? assign(select, option.value) : { wait: "the list has no such option" };
    }

    // Focuses the element and selects its content, so that typing replaces it. With `append`, the caret goes to
    // the end instead.
    function prepareTyping(e) {
        const isField = e.matches("textarea, input");
        e.focus();
        if (e instanceof HTMLSelectElement) return choose(e);
        if (isField ? /^(button|checkbox|file|image|radio|reset|submit)$/.test(e.type) : !e.isContentEditable)
            return { fail: `${nameOf(e)} does not take text` };
        if (e.readOnly) return { wait: "the element is read-only" };
        if (/^(color|date|datetime-local|month|range|time|week)$/.test(e.type)) return assign(e, text);

        if (isField) e.select();
        else getSelection().selectAllChildren(e);
        if (!isWithin(e, e.getRootNode().activeElement) || (isField && !e.matches(":focus")))
            return { wait: "the element does not take the focus" };
        if (append) getSelection().modify("move", "forward", "documentboundary");
        return { value: "focused" };
    }

    function readText(e) {
        if (e.matches("input, textarea, select")) return e.value;
        return e.innerText ?? e.textContent;
    }

    function readDocument() {
        const root = document.documentElement;
        if (task === "text") return { value: root ? readText(document.body ?? root) : "" };
        const doctype = document.doctype ? new XMLSerializer().serializeToString(document.doctype) : "";
        return { value: doctype + (root?.outerHTML ?? "") };
    }

    if (window.closed) return { wait: "the tab is closing" };
    if (task === "title") return { value: document.title };
    if (!selector && (task === "text" || task === "html")) return readDocument();

    let found;
    try {
        found = query();
    } catch (error) {
        return { fail: `the selector is not valid: ${error.message.replace(/^Failed to execute .*?: /, "")}` };
    }
    const visible = found.find(isVisible);
    const element = visible ?? found[0];

    if (state === "detached") return element ? { wait: "the element is still there" } : { value: null };
    if (state === "hidden") return visible ? { wait: "the element is still visible" } : { value: null };
    if (!element) return { wait: "no element matches" };
    if (state === "attached") return { value: null };
    if (task === "text") return { value: readText(element) };
    if (task === "html") return { value: element.outerHTML };

    if (!visible) return { wait: "the element is not visible" };
    if (task === "waitFor") return { value: null };
    if (task === "screenshot") {
        element.scrollIntoView({ block: "nearest", inline: "nearest", behavior: "instant" });
        if (!(await isStable(element))) return { wait: "the element is still moving" };
        const r = element.getBoundingClientRect();
        const [x, y] = [Math.max(r.x + scrollX, 0), Math.max(r.y + scrollY, 0)].map(Math.floor);
        return { value: { x, y, width: Math.ceil(r.width), height: Math.ceil(r.height) } };
    }

    if (isDisabled(element)) return { wait: "the element is disabled" };
    if (task === "click") return aim(element);
    if (task === "type") return prepareTyping(controlOf(element));
    element.focus();
    return { value: null };
}
