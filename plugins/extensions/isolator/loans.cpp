#include "loans.hpp"

#include <unistd.h>

#include <bit>

#include "process.hpp"

namespace trainhost::isolation {
namespace {

constexpr uint64_t least_block = 64 << 10;  // a multiple of any page size

}  // namespace

Loans::Loans(int shared_file) : file_(shared_file), file_size_(std::bit_ceil(sizeof(Channel))) {}

/// Powers of two let tensors of changing sizes share blocks. Pages cost nothing until touched.
Loans::Buffer* Loans::take_buffer(uint64_t size) {
  const Block block{file_size_, std::bit_ceil(std::max(size, least_block))};
  // The first of its size, so that each call gives a tensor the block whose pages it has touched.
  if (const auto found = free_.lower_bound(block.size);
      found != free_.end() && found->first == block.size) {
    return free_.extract(found).mapped();
  }
  checked(::ftruncate(file_, block.offset + block.size), "cannot grow shared memory");
  file_size_ += block.size;
  return &buffers_.emplace_back(file_, block);
}

Block Loans::lend(void* data, uint64_t size) {
  auto found = loans_.find(data);
  if (found == loans_.end() || found->second.size != size)
    found = loans_.insert_or_assign(data, Loan{take_buffer(size), size}).first;
  const Loan& loan = found->second;
  if (loan.kind == Kind::read) std::memcpy(loan.buffer->mapping.data(), data, size);
  return loan.buffer->block;
}

void Loans::lend_to_write(const DLTensor& tensor, Kind kind) {
  const uint64_t size = span_bytes(tensor);
  if (size == 0) return;
  void* data = static_cast<char*>(tensor.data) + tensor.byte_offset;
  lend(data, size);
  loans_.at(data).kind = kind;
}

void Loans::take_back(const void* data) {
  if (const auto found = loans_.find(data); found != loans_.end()) {
    free_.emplace(found->second.buffer->block.size, found->second.buffer);
    loans_.erase(found);
  }
}

void Loans::take_back_all(Kind kind) {
  std::erase_if(loans_, [&](const auto& each) { return each.second.kind == kind; });
}

void Loans::apply_writes() const {
  for (const auto& [data, loan] : loans_) {
    if (loan.kind != Kind::read) std::memcpy(data, loan.buffer->mapping.data(), loan.size);
  }
}

void Loans::clear() {
  if (free_.size() == buffers_.size()) return;
  loans_.clear();
  free_.clear();
  for (Buffer& buffer : buffers_) free_.emplace(buffer.block.size, &buffer);
}

Loans::Preview::Preview(const Loans& loans) {
  for (const auto& [data, loan] : loans.loans_) {
    if (loan.kind != Kind::read) originals_[data].assign(static_cast<char*>(data), loan.size);
  }
  loans.apply_writes();
}

Loans::Preview::~Preview() {
  for (const auto& [data, bytes] : originals_) bytes.copy(static_cast<char*>(data), bytes.size());
}

}  // namespace trainhost::isolation
