#include "inside/shell/terminal.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include "base/fd-passing.h"

int terminal_open(uint16_t columns, uint16_t rows, int socket_fd) {
    autoclose int master_fd = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC);

    if (master_fd < 0 || unlockpt(master_fd) < 0 ||
        ioctl(master_fd, TIOCSWINSZ, &(struct winsize){ rows, columns }) < 0)
        return -1;

    autoclose int fd = ioctl(master_fd, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || ioctl(fd, TIOCSCTTY, 0) < 0 || send_with_fds(socket_fd, "", 1, &master_fd, 1) < 0)
        return -1;
    return move_fd(&fd);
}
