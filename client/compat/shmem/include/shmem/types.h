/* The sets of types that OpenSHMEM routines come in. A set calls `F(X, name, Type)` for each of its members.
 * Those that end in _DISTINCT leave out the typedefs, as overloads and generic selections must. */
#ifndef FARHEAP_SHMEM_TYPES_H
#define FARHEAP_SHMEM_TYPES_H

/* clang-format off */
#define FARHEAP_SHMEM_SIGNED(F, X) F(X, int, int) F(X, long, long) F(X, longlong, long long)
#define FARHEAP_SHMEM_UNSIGNED(F, X) \
  F(X, uint, unsigned int) F(X, ulong, unsigned long) F(X, ulonglong, unsigned long long)
#define FARHEAP_SHMEM_FLOATS(F, X) F(X, float, float) F(X, double, double)
#define FARHEAP_SHMEM_WIDE_TYPEDEFS(F, X) \
  F(X, int32, int32_t) F(X, int64, int64_t) F(X, uint32, uint32_t) F(X, uint64, uint64_t) \
  F(X, size, size_t) F(X, ptrdiff, ptrdiff_t)
#define FARHEAP_SHMEM_TYPEDEFS(F, X) FARHEAP_SHMEM_WIDE_TYPEDEFS(F, X) \
  F(X, int8, int8_t) F(X, int16, int16_t) F(X, uint8, uint8_t) F(X, uint16, uint16_t)

#define FARHEAP_SHMEM_BITWISE_DISTINCT(F, X) FARHEAP_SHMEM_UNSIGNED(F, X) F(X, int32, int32_t) F(X, int64, int64_t)
#define FARHEAP_SHMEM_STANDARD_DISTINCT(F, X) FARHEAP_SHMEM_SIGNED(F, X) FARHEAP_SHMEM_UNSIGNED(F, X)
#define FARHEAP_SHMEM_EXTENDED_DISTINCT(F, X) FARHEAP_SHMEM_STANDARD_DISTINCT(F, X) FARHEAP_SHMEM_FLOATS(F, X)
#define FARHEAP_SHMEM_WATCHED_DISTINCT(F, X) \
  FARHEAP_SHMEM_STANDARD_DISTINCT(F, X) F(X, short, short) F(X, ushort, unsigned short)
#define FARHEAP_SHMEM_INTEGER_DISTINCT(F, X) \
  FARHEAP_SHMEM_WATCHED_DISTINCT(F, X) F(X, char, char) F(X, schar, signed char) F(X, uchar, unsigned char)
#define FARHEAP_SHMEM_REAL_DISTINCT(F, X) \
  FARHEAP_SHMEM_INTEGER_DISTINCT(F, X) FARHEAP_SHMEM_FLOATS(F, X) F(X, longdouble, long double)
#define FARHEAP_SHMEM_NUMBER_DISTINCT(F, X) \
  FARHEAP_SHMEM_REAL_DISTINCT(F, X) F(X, complexf, farheap_shmem_complexf) F(X, complexd, farheap_shmem_complexd)

#define FARHEAP_SHMEM_BITWISE(F, X) FARHEAP_SHMEM_BITWISE_DISTINCT(F, X) F(X, uint32, uint32_t) F(X, uint64, uint64_t)
#define FARHEAP_SHMEM_STANDARD(F, X) FARHEAP_SHMEM_STANDARD_DISTINCT(F, X) FARHEAP_SHMEM_WIDE_TYPEDEFS(F, X)
#define FARHEAP_SHMEM_EXTENDED(F, X) FARHEAP_SHMEM_EXTENDED_DISTINCT(F, X) FARHEAP_SHMEM_WIDE_TYPEDEFS(F, X)
#define FARHEAP_SHMEM_WATCHED(F, X) FARHEAP_SHMEM_WATCHED_DISTINCT(F, X) FARHEAP_SHMEM_WIDE_TYPEDEFS(F, X)
#define FARHEAP_SHMEM_INTEGER(F, X) FARHEAP_SHMEM_INTEGER_DISTINCT(F, X) FARHEAP_SHMEM_TYPEDEFS(F, X)
#define FARHEAP_SHMEM_REAL(F, X) FARHEAP_SHMEM_REAL_DISTINCT(F, X) FARHEAP_SHMEM_TYPEDEFS(F, X)
#define FARHEAP_SHMEM_NUMBER(F, X) FARHEAP_SHMEM_NUMBER_DISTINCT(F, X) FARHEAP_SHMEM_TYPEDEFS(F, X)
/* clang-format on */

#endif
