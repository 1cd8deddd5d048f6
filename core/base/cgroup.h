/* The limits that control groups, of version 1 or 2, put on this process and on its ancestors. Each
 * is INFINITY if there is none. `root` is put before every path, and is "" outside tests. */
#ifndef CORE_CGROUP_H
#define CORE_CGROUP_H

/* The quota of processor time, which may be a fraction of a core. */
double cgroup_cores(const char *root);
double cgroup_bytes(const char *root);

#endif
