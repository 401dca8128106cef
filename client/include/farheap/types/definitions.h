/** @file
 * The statuses and plain values of the C interface, which host code and kernels share. Programs get them by
 * including farheap/farheap.h. */
#ifndef FARHEAP_TYPES_DEFINITIONS_H
#define FARHEAP_TYPES_DEFINITIONS_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */
#ifdef __CUDACC_RTC__
#include "farheap/types/standard.hpp"
#define FARHEAP_FOREVER (~0ULL)
#else
#include <stddef.h>
#include <stdint.h>
/** A timeout that never expires. */
#define FARHEAP_FOREVER UINT64_MAX
#endif

/** The version of the data structures that kernels share with the library. Kernels work only with a
 * library of the same layout. */
#define FARHEAP_LAYOUT 7

/** The result of a call. After any result but FARHEAP_OK, `farheap_last_error` explains it. Only the calls
 * of farheap/endpoint.h return FARHEAP_NOT_FOUND and the statuses after it. */
typedef enum farheap_status {
  FARHEAP_OK = 0,               /**< The call succeeded. */
  FARHEAP_INVALID_ARGUMENT = 1, /**< An argument is invalid, and the call did nothing. */
  FARHEAP_UNAVAILABLE = 2,      /**< A daemon, a driver or a GPU cannot be reached. */
  FARHEAP_EXHAUSTED = 3,        /**< Memory or another resource has run out. */
  FARHEAP_DISAGREEMENT = 4,     /**< The ranks made different collective calls. */
  FARHEAP_TIMED_OUT = 5,        /**< A join or a wait reached its timeout. It can be retried. */
  /** The job is over on every rank. Its memory stays mapped until the job is closed. */
  FARHEAP_JOB_FAILED = 6,
  /** Two parts of farheap come from releases that cannot work together. */
  FARHEAP_INCOMPATIBLE = 7,
  FARHEAP_INTERNAL = 8, /**< farheap met an error that it does not expect. */
  /** The hook `is_interrupted` ended a join or a wait. It can be retried. */
  FARHEAP_INTERRUPTED = 9,
  FARHEAP_NOT_FOUND = 10,  /**< Nothing is published under that name. */
  FARHEAP_NAME_TAKEN = 11, /**< Something else already has that name. */
  /** The region belongs to another user, and is not shared with this user. */
  FARHEAP_FORBIDDEN = 12,
  FARHEAP_STALE = 13,     /**< The handle names a region that does not exist any more. */
  FARHEAP_REMOVED = 14,   /**< The region was removed, expired or was withdrawn while it was open. */
  FARHEAP_PEER_LOST = 15, /**< The process or the node at the other end has gone. */
  FARHEAP_CANCELLED = 16  /**< The program cancelled the operation. */
} farheap_status;

/** A running total of signals. It lives in a host or GPU allocation, where it starts at 0. Never write to
 * it. */
typedef struct farheap_counter {
  uint64_t opaque[4]; /**< Only farheap interprets these words. */
} farheap_counter;

/** The handle through which kernels use a job. farheap/device.cuh wraps it. It is valid until the job is
 * closed. */
typedef struct farheap_device {
  const void* table; /**< Points to the library's description of the job, in GPU memory. */
  int rank;          /**< This process's rank in the job. */
  int size;          /**< The number of ranks in the job. */
} farheap_device;

/** The handle through which kernels use a team. farheap/device.cuh wraps it. */
typedef struct farheap_device_team {
  farheap_device device; /**< The handle of the team's job. */
  const void* team;      /**< Points to the library's description of the team, in GPU memory. */
  int rank;              /**< This process's rank in the team. */
  int size;              /**< The number of ranks in the team. */
} farheap_device_team;

/** One put or get. */
typedef struct farheap_transfer {
  void* to;         /**< The destination, which is on `rank` for a put. */
  const void* from; /**< The source, which is on `rank` for a get. */
  size_t bytes;     /**< The length of the transfer. */
  int rank;         /**< The rank that has the remote side. */
} farheap_transfer;

/** Transfers of equal length at regular distances, all to or from one rank. */
typedef struct farheap_strided {
  farheap_transfer first; /**< The first transfer. */
  size_t count;           /**< The number of transfers. */
  ptrdiff_t to_stride;    /**< The bytes from one destination to the next. */
  ptrdiff_t from_stride;  /**< The bytes from one source to the next. */
} farheap_strided;

/** The handle of registered memory. It is plain bytes, so you can send it to other ranks in any way, and
 * pass it to kernels. */
typedef struct farheap_remote {
  uint64_t job;    /**< Identifies the job in which the memory is registered. */
  uint64_t bytes;  /**< The size of the memory. */
  uint32_t region; /**< Identifies the registration among those of its rank. */
  int32_t rank;    /**< The rank that owns the memory. */
} farheap_remote;

/** The type of a word or of an element. Only collectives accept FARHEAP_BOOL and the types after it. They
 * can move FARHEAP_FLOAT8_E8M0FNU and the types after it, but cannot reduce them. */
typedef enum farheap_type {
  FARHEAP_INT8,             /**< `int8_t`. */
  FARHEAP_UINT8,            /**< `uint8_t`. */
  FARHEAP_INT16,            /**< `int16_t`. */
  FARHEAP_UINT16,           /**< `uint16_t`. */
  FARHEAP_INT32,            /**< `int32_t`. */
  FARHEAP_UINT32,           /**< `uint32_t`. */
  FARHEAP_INT64,            /**< `int64_t`. */
  FARHEAP_UINT64,           /**< `uint64_t`. */
  FARHEAP_FLOAT,            /**< `float`. */
  FARHEAP_DOUBLE,           /**< `double`. */
  FARHEAP_HALF,             /**< IEEE binary16. */
  FARHEAP_BFLOAT16,         /**< The upper 16 bits of a `float`. */
  FARHEAP_BOOL,             /**< `bool`. The sum of bools is their logical OR. */
  FARHEAP_COMPLEX_HALF,     /**< Two halves. They can only be summed or averaged. */
  FARHEAP_COMPLEX_FLOAT,    /**< Two floats. They can only be summed or averaged. */
  FARHEAP_COMPLEX_DOUBLE,   /**< Two doubles. They can only be summed or averaged. */
  FARHEAP_FLOAT8_E4M3FN,    /**< PyTorch's `float8_e4m3fn`. */
  FARHEAP_FLOAT8_E4M3FNUZ,  /**< PyTorch's `float8_e4m3fnuz`. */
  FARHEAP_FLOAT8_E5M2,      /**< PyTorch's `float8_e5m2`. */
  FARHEAP_FLOAT8_E5M2FNUZ,  /**< PyTorch's `float8_e5m2fnuz`. */
  FARHEAP_FLOAT8_E8M0FNU,   /**< PyTorch's `float8_e8m0fnu`. */
  FARHEAP_FLOAT4_E2M1FN_X2, /**< Two 4-bit floats in one byte. */
  FARHEAP_OTHER_TYPE = 64   /**< A program can use the numbers from here to 127 for its own types. */
} farheap_type;

/** The operator of an atomic. */
typedef enum farheap_atomic {
  FARHEAP_ATOMIC_SET = 2,     /**< Stores the operand. If the old value is fetched, this is a swap. */
  FARHEAP_ATOMIC_READ,        /**< Leaves the word unchanged. */
  FARHEAP_ATOMIC_ADD,         /**< Adds the operand, as an integer or a float. */
  FARHEAP_ATOMIC_AND,         /**< Bitwise AND, for integers. */
  FARHEAP_ATOMIC_OR,          /**< Bitwise OR, for integers. */
  FARHEAP_ATOMIC_XOR,         /**< Bitwise XOR, for integers. */
  FARHEAP_ATOMIC_COMPARE_SWAP /**< Stores the operand if the word's bits equal `expected`. */
} farheap_atomic;

/** An atomic on an aligned word of a 32-bit or 64-bit type. A 32-bit value goes in the low half of
 * `operand` or `expected`. */
typedef struct farheap_update {
  farheap_atomic op; /**< The operator. */
  farheap_type type; /**< The type of the word. */
  void* word;        /**< The caller's own pointer to the word, in an allocation. */
  uint64_t operand;  /**< The bits of the operand. */
  uint64_t expected; /**< The bits that FARHEAP_ATOMIC_COMPARE_SWAP compares with. */
} farheap_update;

/** How a wait compares a word with a value. */
typedef enum farheap_compare {
  FARHEAP_EQUAL,     /**< The word equals the value. */
  FARHEAP_NOT_EQUAL, /**< The word differs from the value. */
  FARHEAP_GREATER,   /**< The word is greater than the value. */
  FARHEAP_AT_LEAST,  /**< The word is greater than or equal to the value. */
  FARHEAP_LESS,      /**< The word is less than the value. */
  FARHEAP_AT_MOST    /**< The word is less than or equal to the value. */
} farheap_compare;

/** How many words must satisfy the comparison for a wait to end. */
typedef enum farheap_need {
  FARHEAP_ALL, /**< Every word must. */
  FARHEAP_ANY, /**< One word must, and the wait reports the first that does. */
  FARHEAP_SOME /**< One word must, and the wait reports all that do. */
} farheap_need;

/** A condition on an array of this rank's own integer words, in an allocation. */
typedef struct farheap_watch {
  farheap_need need;       /**< How many words must satisfy the comparison. */
  farheap_type type;       /**< The type of the words, which is an integer type. */
  farheap_compare compare; /**< How each word is compared with its value. */
  const void* words;       /**< The first word. */
  size_t count;            /**< The number of words. */
  uint64_t value;          /**< The value for all words, unless `values` is set. */
  const void* values;      /**< Null, or an array with a value for each word. */
  const int* skip;         /**< Null, or an array that is not 0 for each word to ignore. */
  /** Null, or an array that receives the indices of the words that satisfy the comparison. It needs room
   * for one index with FARHEAP_ANY, and otherwise for `count`. */
  size_t* indices;
} farheap_watch;

/** The kind of a collective. */
typedef enum farheap_pattern {
  FARHEAP_SYNC,              /**< Waits for every rank. */
  FARHEAP_BARRIER,           /**< Does a quiet, and then waits for every rank. */
  FARHEAP_BROADCAST,         /**< Every rank gets the root's elements. */
  FARHEAP_ALL_GATHER,        /**< Every rank gets every rank's elements. */
  FARHEAP_ALL_TO_ALL,        /**< Every rank sends a block of one length to each rank. */
  FARHEAP_ALL_TO_ALL_UNEVEN, /**< Every rank sends a block of any length to each rank. */
  FARHEAP_REDUCE_SCATTER,    /**< Every rank gets one block of the reduction. */
  FARHEAP_ALL_REDUCE,        /**< Every rank gets the whole reduction. */
  FARHEAP_REDUCE,            /**< The root gets the whole reduction. */
  FARHEAP_GATHER,            /**< The root gets every rank's elements. */
  FARHEAP_SCATTER,           /**< Every rank gets one block of the root's elements. */
  FARHEAP_ALL_GATHER_UNEVEN, /**< Every rank gets every rank's elements, of which there are any number. */
  FARHEAP_SEND,              /**< Sends elements to the rank `root`. Only the two ranks take part. */
  FARHEAP_RECEIVE            /**< Receives the elements of a send by the rank `root`. */
} farheap_pattern;

/** The operator of a reduction. */
typedef enum farheap_reduce {
  FARHEAP_SUM,     /**< The sum. */
  FARHEAP_PRODUCT, /**< The product. */
  FARHEAP_MIN,     /**< The minimum, which is NaN if any operand is. */
  FARHEAP_MAX,     /**< The maximum, which is NaN if any operand is. */
  FARHEAP_AND,     /**< Bitwise AND, for integers and bools. */
  FARHEAP_OR,      /**< Bitwise OR, for integers and bools. */
  FARHEAP_XOR,     /**< Bitwise XOR, for integers and bools. */
  FARHEAP_AVERAGE, /**< The sum divided by the number of ranks. For integers it is rounded towards zero. */
  FARHEAP_PREMULTIPLIED_SUM /**< The sum of each rank's elements times that rank's `factor`. */
} farheap_reduce;

/** One collective call. farheap/collectives.hpp says what each pattern does with the fields. Set the
 * fields that a pattern does not use to 0. */
typedef struct farheap_collective {
  /** The kind of collective. */
  farheap_pattern pattern;
  /** The type of the elements. All ranks must agree on it, even if the pattern only moves data. */
  farheap_type type;
  /** The operator, if the pattern is a reduction. */
  farheap_reduce reduce;
  /** The team's rank that is the root of a broadcast, a reduce, a gather or a scatter, or that is the other
   * side of a send or a receive. */
  int root;
  /** The destination. */
  void* to;
  /** The source. */
  const void* from;
  /** The number of elements in one block. In an uneven call, it is the capacity of `to`. */
  size_t count;
  /** The size of one element. All ranks must agree on it. */
  size_t element_bytes;
  /** In an uneven all-to-all, the number of elements for each rank. In an uneven all-gather, one number,
   * which is that of this rank's elements. */
  const size_t* sent_counts;
  /** In an uneven call, receives the number of elements from each rank. */
  size_t* received_counts;
  /** In a premultiplied sum, what this rank's elements are multiplied by. For integers it must be whole. */
  double factor;
} farheap_collective;

/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
