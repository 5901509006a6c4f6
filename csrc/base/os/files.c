#include "base/os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/vfs.h>
#endif

tl_status tl_open_file(const char *path, int *descriptor, int64_t *size, tl_error *err) {
    int opened = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (opened < 0) return tl_fail(err, TL_ERR_IO, "cannot open %s: %s", path, strerror(errno));
    struct stat file;
    if (fstat(opened, &file) != 0 || !S_ISREG(file.st_mode)) {
        close(opened);
        return tl_fail(err, TL_ERR_IO, "%s is not a regular file", path);
    }
    *descriptor = opened;
    *size = file.st_size;
    return TL_OK;
}

int tl_open_temporary_file(int64_t bytes) {
#ifdef __linux__
    enum { TMPFS = 0x01021994 }; /* musl comes without the kernel's header that names it */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < (rlim_t)bytes) return -1;
    const char *chosen = secure_getenv("TMPDIR");
    const char *const folders[] = {chosen ? chosen : "/tmp", chosen ? NULL : "/var/tmp"};
    for (size_t i = 0; i < TL_COUNT_OF(folders) && folders[i]; i++) {
        struct statfs system;
        if (statfs(folders[i], &system) != 0 || system.f_type == TMPFS) continue;
        int descriptor = open(folders[i], O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
        if (descriptor < 0) continue;
        if (fallocate(descriptor, 0, 0, bytes) == 0 || errno == EOPNOTSUPP) return descriptor;
        close(descriptor);
    }
#endif
    (void)bytes;
    return -1;
}

void tl_close_file(int descriptor) { close(descriptor); }

tl_status tl_read_file(int descriptor, int64_t offset, void *bytes, int64_t length, tl_error *err) {
    for (int64_t done = 0; done < length;) {
        ssize_t got =
            pread(descriptor, (char *)bytes + done, (size_t)(length - done), offset + done);
        if (got == 0) return tl_fail(err, TL_ERR_FORMAT, "the file was truncated as it was read");
        if (got < 0 && errno != EINTR)
            return tl_fail(err, TL_ERR_IO, "cannot read the file: %s", strerror(errno));
        done += TL_MAX(got, 0);
    }
    return TL_OK;
}

bool tl_write_file(int descriptor, int64_t offset, const void *bytes, int64_t length) {
    return pwrite(descriptor, bytes, (size_t)length, offset) == length;
}

char *tl_map_file(int descriptor, size_t bytes) {
    char *data =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, descriptor, 0);
    return data == MAP_FAILED ? NULL : data;
}

void tl_unmap_file(char *data, size_t bytes) { munmap(data, bytes); }

size_t tl_page_bytes(void) { return (size_t)sysconf(_SC_PAGESIZE); }

void tl_evict_pages(char *data, size_t bytes) { madvise(data, bytes, MADV_DONTNEED); }
