add_module(capture capture.c USES protocol)

# The pipeline. It becomes a program when it is linked with a backend (backend.h).
add_module(supervisor
    cgroup.c collect.c connection.c controls.c delegation.c job.c launch.c main.c networking.c operation.c
    probes.c readiness.c report.c request.c sandbox.c stage.c supervisor.c watch.c workspace.c
    USES capture client plan store evidence cutover registry-client network PkgConfig::systemd)
