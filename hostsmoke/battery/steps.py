"""Runs what would be an operation as a step of a session."""

from collections.abc import Callable

from battery.runner import BatteryError, Dispatch, Json


def as_steps(sandboxctl: Callable[..., Json], dispatch: Dispatch) -> Dispatch:
    """Each operation gets a session of its own, since some probes fill the workspace or test its teardown.

    The result is the step's. What only a session's opening or its close can say is taken from those.
    """

    def dispatch_as_step(request: Json) -> Json:
        args = dict(request["args"])
        argv = args.pop("argv")
        opened = dispatch(request | {"op": "session", "args": args, "timeoutMs": 3 * request["timeoutMs"]})
        if opened["status"] != "ok":
            raise BatteryError(f"a session does not open: {opened['reason']}: {opened['message']}")

        owner = ["--json", "--org", request["orgId"], "--run", request["runId"]]
        try:
            step = sandboxctl("run", *owner, "--session", request["id"], "--timeout", str(request["timeoutMs"]), "--", *argv)
        finally:
            closed = sandboxctl("session", *owner, "--no-save", "close", request["id"])
        if step.get("eventType") != "sandbox.step.finished":
            raise BatteryError(f"a session does not take a step: {step['reason']}: {step['message']}")
        return opened | step | {"cleanup": closed.get("cleanup", {})}

    return dispatch_as_step
