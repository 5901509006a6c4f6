#include "base/os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/vfs.h>
#endif

#include "base/os/process.h"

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

typedef struct new_file {
    int descriptor;
    int error; /* the errno of the call that failed */
} new_file;

bool tl_append_to_file(void *file, const void *bytes, size_t length) {
    new_file *to = file;
    for (size_t done = 0; done < length && !to->error;) {
        ssize_t taken = write(to->descriptor, (const char *)bytes + done, length - done);
        if (taken > 0) done += (size_t)taken;
        else if (taken == 0 || errno != EINTR) to->error = taken ? errno : EIO;
    }
    return !to->error;
}

static bool succeeds(new_file *file, int outcome) {
    if (outcome < 0 && !file->error) file->error = errno;
    return outcome >= 0;
}

/* Opens a new file in the folder of `target`, with the owner and permissions of `old` if given. */
static void open_beside(const char *target, const struct stat *old, char temporary[PATH_MAX],
                        new_file *file) {
    const char *slash = strrchr(target, '/');
    int length = snprintf(temporary, PATH_MAX, "%.*s.tvmlite-%016llx.tmp",
                          slash ? (int)(slash + 1 - target) : 0, target,
                          (unsigned long long)(tl_entropy() ^ (uintptr_t)file));
    if (length >= PATH_MAX) {
        file->error = ENAMETOOLONG;
        return;
    }
    file->descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, old ? 0600 : 0666);
    if (succeeds(file, file->descriptor) && old &&
        succeeds(file, fchown(file->descriptor, old->st_uid, old->st_gid)))
        succeeds(file, fchmod(file->descriptor, old->st_mode & 0777));
}

tl_status tl_replace_file(const char *path,
                          tl_status (*fill)(void *data, void *file, tl_error *err), void *data,
                          tl_error *err) {
    char resolved[PATH_MAX], temporary[PATH_MAX];
    new_file file = {.descriptor = -1};
    struct stat old;
    bool exists = stat(path, &old) == 0;
    const char *target = exists && realpath(path, resolved) ? resolved : path;
    /* A pipe, a device or a link to nothing has no contents to lose, and must stay what it is. */
    bool is_direct = exists ? !S_ISREG(old.st_mode) || target == path : lstat(path, &old) == 0;
    if (is_direct) {
        file.descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
        succeeds(&file, file.descriptor);
    } else if (!exists || succeeds(&file, access(target, W_OK))) {
        open_beside(target, exists ? &old : NULL, temporary, &file);
    }
    tl_status status = file.error ? TL_ERR_IO : fill(data, &file, err);
    if (status == TL_OK && !is_direct) succeeds(&file, fsync(file.descriptor));
    if (file.descriptor >= 0) {
        succeeds(&file, close(file.descriptor));
        if (!is_direct &&
            (status != TL_OK || file.error || !succeeds(&file, rename(temporary, target))))
            unlink(temporary);
    }
    if (!file.error) return status;
    return tl_fail(err, TL_ERR_IO, "cannot write %s: %s", path, strerror(file.error));
}

char *tl_map_file(int descriptor, size_t bytes) {
    char *data =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, descriptor, 0);
    return data == MAP_FAILED ? NULL : data;
}

void tl_unmap_file(char *data, size_t bytes) { munmap(data, bytes); }

size_t tl_page_bytes(void) { return (size_t)sysconf(_SC_PAGESIZE); }

void tl_evict_pages(char *data, size_t bytes) { madvise(data, bytes, MADV_DONTNEED); }
