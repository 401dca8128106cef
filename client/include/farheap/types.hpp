/// @file
/// Gives a program the element types of farheap/types/elements.hpp, such as `farheap::Half`, and the handles
/// of farheap/handles.hpp.
#pragma once

#include "farheap/handles.hpp"
#include "farheap/types/elements.hpp"
