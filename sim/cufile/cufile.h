/* The cuFile interface, for C and C++. Programs built against this header run on NVIDIA's
 * libcufile.so.0 and on Peerlane's. It needs no CUDA Toolkit, but uses cuda.h where there is one.
 */
#ifndef PEERLANE_CUFILE_H
#define PEERLANE_CUFILE_H

/* The names are fixed by the interface, and C has no `using`. */
/* NOLINTBEGIN(readability-identifier-naming, modernize-use-using) */

#include <stdbool.h>
#include <stdlib.h>
#include <sys/types.h>
#include <time.h>

#if __has_include(<cuda.h>) && !defined(PEERLANE_WITHOUT_CUDA_H)
#include <cuda.h>
#else
typedef int CUresult;
typedef struct CUstream_st* CUstream;
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define CUFILEOP_BASE_ERR 5000

#define PEERLANE_CUFILE_ERRORS(X)                                                    \
  X(CU_FILE_SUCCESS, 0, "no error")                                                  \
  X(CU_FILE_DRIVER_NOT_INITIALIZED, 5001, "the driver is not open")                  \
  X(CU_FILE_DRIVER_INVALID_PROPS, 5002, "a setting is malformed")                    \
  X(CU_FILE_DRIVER_UNSUPPORTED_LIMIT, 5003, "a setting is out of range")             \
  X(CU_FILE_DRIVER_VERSION_MISMATCH, 5004, "nvidia-fs has the wrong version")        \
  X(CU_FILE_DRIVER_VERSION_READ_ERROR, 5005, "the version of nvidia-fs is unknown")  \
  X(CU_FILE_DRIVER_CLOSING, 5006, "the driver is closing")                           \
  X(CU_FILE_PLATFORM_NOT_SUPPORTED, 5007, "this platform has no direct path")        \
  X(CU_FILE_IO_NOT_SUPPORTED, 5008, "this file has no direct path")                  \
  X(CU_FILE_DEVICE_NOT_SUPPORTED, 5009, "this GPU has no direct path")               \
  X(CU_FILE_NVFS_DRIVER_ERROR, 5010, "a call to nvidia-fs failed")                   \
  X(CU_FILE_CUDA_DRIVER_ERROR, 5011, "a CUDA call failed")                           \
  X(CU_FILE_CUDA_POINTER_INVALID, 5012, "not a device pointer")                      \
  X(CU_FILE_CUDA_MEMORY_TYPE_INVALID, 5013, "the wrong kind of memory")              \
  X(CU_FILE_CUDA_POINTER_RANGE_ERROR, 5014, "the range leaves its allocation")       \
  X(CU_FILE_CUDA_CONTEXT_MISMATCH, 5015, "the wrong CUDA context")                   \
  X(CU_FILE_INVALID_MAPPING_SIZE, 5016, "more memory than may be pinned")            \
  X(CU_FILE_INVALID_MAPPING_RANGE, 5017, "the range leaves the registered buffer")   \
  X(CU_FILE_INVALID_FILE_TYPE, 5018, "neither a regular file nor a block device")    \
  X(CU_FILE_INVALID_FILE_OPEN_FLAG, 5019, "the file was opened with a refused flag") \
  X(CU_FILE_DIO_NOT_SET, 5020, "the file was opened without O_DIRECT")               \
  X(CU_FILE_INVALID_VALUE, 5022, "an argument is invalid")                           \
  X(CU_FILE_MEMORY_ALREADY_REGISTERED, 5023, "the buffer is registered already")     \
  X(CU_FILE_MEMORY_NOT_REGISTERED, 5024, "the buffer is not registered")             \
  X(CU_FILE_PERMISSION_DENIED, 5025, "permission denied")                            \
  X(CU_FILE_DRIVER_ALREADY_OPEN, 5026, "the driver is open already")                 \
  X(CU_FILE_HANDLE_NOT_REGISTERED, 5027, "the file is not registered")               \
  X(CU_FILE_HANDLE_ALREADY_REGISTERED, 5028, "the file is registered already")       \
  X(CU_FILE_DEVICE_NOT_FOUND, 5029, "no such GPU")                                   \
  X(CU_FILE_INTERNAL_ERROR, 5030, "the library failed")                              \
  X(CU_FILE_GETNEWFD_FAILED, 5031, "the file could not be opened again")             \
  X(CU_FILE_NVFS_SETUP_ERROR, 5033, "nvidia-fs could not be set up")                 \
  X(CU_FILE_IO_DISABLED, 5034, "the settings forbid the direct path for this file")  \
  X(CU_FILE_BATCH_SUBMIT_FAILED, 5035, "the batch was not submitted")                \
  X(CU_FILE_GPU_MEMORY_PINNING_FAILED, 5036, "GPU memory could not be pinned")       \
  X(CU_FILE_BATCH_FULL, 5037, "the batch has no room")                               \
  X(CU_FILE_ASYNC_NOT_SUPPORTED, 5038, "stream calls are not possible here")

#define PEERLANE_CUFILE_ENUMERATOR(name, code, text) name = (code),
#define PEERLANE_CUFILE_CASE(name, code, text) \
  case name:                                   \
    return text;

typedef enum CUfileOpError { PEERLANE_CUFILE_ERRORS(PEERLANE_CUFILE_ENUMERATOR) } CUfileOpError;

static inline const char* cufileop_status_error(CUfileOpError status) {
  switch (status) { PEERLANE_CUFILE_ERRORS(PEERLANE_CUFILE_CASE) }
  return "an unknown cuFile error";
}

typedef struct CUfileError {
  CUfileOpError err;
  CUresult cu_err; /* Set with CU_FILE_CUDA_DRIVER_ERROR. */
} CUfileError_t;

#define IS_CUFILE_ERR(code) (abs(code) > CUFILEOP_BASE_ERR)
#define CUFILE_ERRSTR(code) cufileop_status_error((CUfileOpError)abs(code))
#define IS_CUDA_ERR(status) ((status).err == CU_FILE_CUDA_DRIVER_ERROR)
#define CU_FILE_CUDA_ERR(status) ((status).cu_err)

/* Bit numbers in dstatusflags, dcontrolflags and fflags. */
typedef enum CUfileDriverStatusFlags {
  CU_FILE_LUSTRE_SUPPORTED = 0,
  CU_FILE_WEKAFS_SUPPORTED = 1,
  CU_FILE_NFS_SUPPORTED = 2,
  CU_FILE_GPFS_SUPPORTED = 3,
  CU_FILE_NVME_SUPPORTED = 4,
  CU_FILE_NVMEOF_SUPPORTED = 5,
  CU_FILE_SCSI_SUPPORTED = 6,
  CU_FILE_NVME_P2P_SUPPORTED = 11
} CUfileDriverStatusFlags_t;

typedef enum CUfileDriverControlFlags {
  CU_FILE_USE_POLL_MODE = 0,
  CU_FILE_ALLOW_COMPAT_MODE = 1
} CUfileDriverControlFlags_t;

typedef enum CUfileFeatureFlags {
  CU_FILE_DYN_ROUTING_SUPPORTED = 0,
  CU_FILE_BATCH_IO_SUPPORTED = 1,
  CU_FILE_STREAMS_SUPPORTED = 2,
  CU_FILE_PARALLEL_IO_SUPPORTED = 3
} CUfileFeatureFlags_t;

/* Sizes are in KiB. */
typedef struct CUfileDrvProps {
  struct {
    unsigned major_version;
    unsigned minor_version;
    size_t poll_thresh_size;
    size_t max_direct_io_size;
    unsigned dstatusflags;
    unsigned dcontrolflags;
  } nvfs;
  unsigned fflags;
  unsigned max_device_cache_size;
  unsigned per_buffer_cache_size;
  unsigned max_device_pinned_mem_size;
  unsigned max_batch_io_size;
  unsigned max_batch_io_timeout_msecs;
} CUfileDrvProps_t;

enum CUfileFileHandleType {
  CU_FILE_HANDLE_TYPE_OPAQUE_FD = 1,
  CU_FILE_HANDLE_TYPE_OPAQUE_WIN32 = 2,
  CU_FILE_HANDLE_TYPE_USERSPACE_FS = 3
};

typedef struct CUfileFSOps CUfileFSOps_t;

typedef struct CUfileDescr_t {
  enum CUfileFileHandleType type;
  union {
    int fd;
    void* handle;
  } handle;
  const CUfileFSOps_t* fs_ops;
} CUfileDescr_t;

typedef void* CUfileHandle_t;
typedef void* CUfileBatchHandle_t;

typedef enum CUfileOpcode { CUFILE_READ = 0, CUFILE_WRITE = 1 } CUfileOpcode_t;
typedef enum cufileBatchMode { CUFILE_BATCH = 1 } CUfileBatchMode_t;

typedef enum CUFILEStatus_enum {
  CUFILE_WAITING = 0x01,
  CUFILE_PENDING = 0x02,
  CUFILE_INVALID = 0x04,
  CUFILE_CANCELED = 0x08,
  CUFILE_COMPLETE = 0x10,
  CUFILE_TIMEOUT = 0x20,
  CUFILE_FAILED = 0x40
} CUfileStatus_t;

typedef struct CUfileIOParams {
  CUfileBatchMode_t mode;
  union {
    struct {
      void* devPtr_base;
      off_t file_offset;
      off_t devPtr_offset;
      size_t size;
    } batch;
  } u;
  CUfileHandle_t fh;
  CUfileOpcode_t opcode;
  void* cookie;
} CUfileIOParams_t;

typedef struct CUfileIOEvents {
  void* cookie;
  CUfileStatus_t status;
  size_t ret; /* Bytes moved, or a negated error code. */
} CUfileIOEvents_t;

/* Promises to cuFileStreamRegister. A fixed argument is read at submission. */
#define CU_FILE_STREAM_FIXED_BUF_OFFSET 1
#define CU_FILE_STREAM_FIXED_FILE_OFFSET 2
#define CU_FILE_STREAM_FIXED_FILE_SIZE 4
#define CU_FILE_STREAM_PAGE_ALIGNED_INPUTS 8

typedef enum CUFileSizeTConfigParameter_t {
  CUFILE_PARAM_PROFILE_STATS,
  CUFILE_PARAM_EXECUTION_MAX_IO_QUEUE_DEPTH,
  CUFILE_PARAM_EXECUTION_MAX_IO_THREADS,
  CUFILE_PARAM_EXECUTION_MIN_IO_THRESHOLD_SIZE_KB,
  CUFILE_PARAM_EXECUTION_MAX_REQUEST_PARALLELISM,
  CUFILE_PARAM_PROPERTIES_MAX_DIRECT_IO_SIZE_KB,
  CUFILE_PARAM_PROPERTIES_MAX_DEVICE_CACHE_SIZE_KB,
  CUFILE_PARAM_PROPERTIES_PER_BUFFER_CACHE_SIZE_KB,
  CUFILE_PARAM_PROPERTIES_MAX_DEVICE_PINNED_MEM_SIZE_KB,
  CUFILE_PARAM_PROPERTIES_IO_BATCHSIZE,
  CUFILE_PARAM_POLLTHRESHOLD_SIZE_KB,
  CUFILE_PARAM_PROPERTIES_BATCH_IO_TIMEOUT_MS
} CUFileSizeTConfigParameter_t;

typedef enum CUFileBoolConfigParameter_t {
  CUFILE_PARAM_PROPERTIES_USE_POLL_MODE,
  CUFILE_PARAM_PROPERTIES_ALLOW_COMPAT_MODE,
  CUFILE_PARAM_FORCE_COMPAT_MODE,
  CUFILE_PARAM_FS_MISC_API_CHECK_AGGRESSIVE,
  CUFILE_PARAM_EXECUTION_PARALLEL_IO,
  CUFILE_PARAM_PROFILE_NVTX,
  CUFILE_PARAM_PROPERTIES_ALLOW_SYSTEM_MEMORY,
  CUFILE_PARAM_USE_PCIP2PDMA,
  CUFILE_PARAM_PREFER_IO_URING,
  CUFILE_PARAM_FORCE_ODIRECT_MODE,
  CUFILE_PARAM_SKIP_TOPOLOGY_DETECTION,
  CUFILE_PARAM_STREAM_MEMOPS_BYPASS
} CUFileBoolConfigParameter_t;

typedef enum CUFileStringConfigParameter_t {
  CUFILE_PARAM_LOGGING_LEVEL,
  CUFILE_PARAM_ENV_LOGFILE_PATH,
  CUFILE_PARAM_LOG_DIR
} CUFileStringConfigParameter_t;

#pragma GCC visibility push(default)

/* Opening is optional: the first call that needs the driver opens it. */
CUfileError_t cuFileDriverOpen(void);
CUfileError_t cuFileDriverClose(void);
CUfileError_t cuFileDriverClose_v2(void);
long cuFileUseCount(void);
CUfileError_t cuFileGetVersion(int* version);

CUfileError_t cuFileDriverGetProperties(CUfileDrvProps_t* properties);
CUfileError_t cuFileDriverSetPollMode(bool poll, size_t threshold_kib);
CUfileError_t cuFileDriverSetMaxDirectIOSize(size_t kib);
CUfileError_t cuFileDriverSetMaxCacheSize(size_t kib);
CUfileError_t cuFileDriverSetMaxPinnedMemSize(size_t kib);

/* Parameters are set while the driver is closed, and win over cufile.json and the environment. */
CUfileError_t cuFileGetParameterSizeT(CUFileSizeTConfigParameter_t parameter, size_t* value);
CUfileError_t cuFileSetParameterSizeT(CUFileSizeTConfigParameter_t parameter, size_t value);
CUfileError_t cuFileGetParameterMinMaxValue(CUFileSizeTConfigParameter_t parameter, size_t* least,
                                            size_t* most);
CUfileError_t cuFileGetParameterBool(CUFileBoolConfigParameter_t parameter, bool* value);
CUfileError_t cuFileSetParameterBool(CUFileBoolConfigParameter_t parameter, bool value);
CUfileError_t cuFileGetParameterString(CUFileStringConfigParameter_t parameter, char* text,
                                       int capacity);
CUfileError_t cuFileSetParameterString(CUFileStringConfigParameter_t parameter, const char* text);

CUfileError_t cuFileHandleRegister(CUfileHandle_t* file, CUfileDescr_t* description);
void cuFileHandleDeregister(CUfileHandle_t file);
CUfileError_t cuFileBufRegister(const void* base, size_t length, int flags);
CUfileError_t cuFileBufDeregister(const void* base);

/* These return the bytes moved. On failure, version 1.15 returns -1 and sets errno to a system or
 * cuFile code; later versions may return a negated cuFile code. */
ssize_t cuFileRead(CUfileHandle_t file, void* base, size_t size, off_t file_offset,
                   off_t buffer_offset);
ssize_t cuFileWrite(CUfileHandle_t file, const void* base, size_t size, off_t file_offset,
                    off_t buffer_offset);

CUfileError_t cuFileBatchIOSetUp(CUfileBatchHandle_t* batch, unsigned capacity);
CUfileError_t cuFileBatchIOSubmit(CUfileBatchHandle_t batch, unsigned count,
                                  CUfileIOParams_t* requests, unsigned flags);
/* `count` holds the room in `events` on entry, and the number filled on return. */
CUfileError_t cuFileBatchIOGetStatus(CUfileBatchHandle_t batch, unsigned least, unsigned* count,
                                     CUfileIOEvents_t* events, struct timespec* timeout);
CUfileError_t cuFileBatchIOCancel(CUfileBatchHandle_t batch);
void cuFileBatchIODestroy(CUfileBatchHandle_t batch);

/* The arguments are read, and `result` is written, when the stream reaches the request. */
CUfileError_t cuFileReadAsync(CUfileHandle_t file, void* base, size_t* size, off_t* file_offset,
                              off_t* buffer_offset, ssize_t* result, CUstream stream);
CUfileError_t cuFileWriteAsync(CUfileHandle_t file, void* base, size_t* size, off_t* file_offset,
                               off_t* buffer_offset, ssize_t* result, CUstream stream);
CUfileError_t cuFileStreamRegister(CUstream stream, unsigned flags);
CUfileError_t cuFileStreamDeregister(CUstream stream);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

/* NOLINTEND(readability-identifier-naming, modernize-use-using) */

#endif
