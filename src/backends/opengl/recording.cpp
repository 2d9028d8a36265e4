#include "backends/opengl/recording.hpp"

#include <algorithm>
#include <utility>

#include "backends/opengl/buffer.hpp"
#include "backends/opengl/program.hpp"
#include "core/error.hpp"

namespace sporkle::opengl {
namespace {

GLuint create_query(const Api& gl) {
  GLuint name = 0;
  gl.glGenQueries(1, &name);
  return name;
}

void destroy_query(const Api& gl, GLuint name) {
  gl.glDeleteQueries(1, &name);
}

// It sets only what differs from the launch before it, which is null for a recording's first.
void issue_launch(const Api& gl, const hal::Launch& launch, const hal::Launch* before) {
  constexpr GLint kLaunchWordsLocation = 0;  // As in prelude.glsl.
  if (before == nullptr || before->program != launch.program)
    gl.glUseProgram(Program::name_of(launch.program));
  // Unused slots are cleared, or they would keep a deleted buffer's memory.
  for (GLuint slot = 0; slot < launch.buffers.size(); ++slot) {
    const hal::Buffer* const buffer = launch.buffers[slot];
    const std::size_t offset = launch.offsets[slot];
    if (before != nullptr && before->buffers[slot] == buffer && before->offsets[slot] == offset)
      continue;
    if (offset == 0) {
      gl.glBindBufferBase(GL_SHADER_STORAGE_BUFFER, slot, Buffer::name_of(buffer));
    } else {
      gl.glBindBufferRange(GL_SHADER_STORAGE_BUFFER, slot, Buffer::name_of(buffer),
                           static_cast<GLintptr>(offset),
                           static_cast<GLsizeiptr>(buffer->size() - offset));
    }
  }
  if (!launch.program->is_whole) {
    const hal::Launch::Words words = launch.words();
    gl.glUniform4uiv(kLaunchWordsLocation, static_cast<GLsizei>(words.size() / 4), words.data());
  }
  gl.glDispatchCompute(static_cast<GLuint>(launch.groups), launch.planes[0] * launch.program->parts,
                       launch.planes[1]);
}

void issue_copy(const Api& gl, const hal::Copy& copy) {
  const GLuint source = Buffer::name_of(copy.source);
  const GLuint destination = Buffer::name_of(copy.destination);
  const auto from = static_cast<GLintptr>(copy.source_offset);
  const auto to = static_cast<GLintptr>(copy.destination_offset);
  const auto bytes = static_cast<GLsizeiptr>(copy.bytes);
  gl.glBindBuffer(GL_COPY_READ_BUFFER, source);
  gl.glBindBuffer(GL_COPY_WRITE_BUFFER, destination);
  if (source == 0) {
    gl.glBufferSubData(GL_COPY_WRITE_BUFFER, to, bytes, copy.source->mapping() + from);
  } else if (destination == 0) {
    gl.glGetBufferSubData(GL_COPY_READ_BUFFER, from, bytes, copy.destination->mapping() + to);
  } else {
    gl.glCopyBufferSubData(GL_COPY_READ_BUFFER, GL_COPY_WRITE_BUFFER, from, to, bytes);
  }
}

bool reads_back(const hal::Command& command) {
  const auto* const copy = std::get_if<hal::Copy>(&command);
  return copy != nullptr && Buffer::name_of(copy->destination) == 0;
}

double seconds_when_idle(Context& context) {
  context.finish();
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

Recording::Recording(Context& context, std::span<const hal::Command> commands, hal::Timing timing,
                     unsigned clock_bits)
    : context_(context),
      commands_(commands.begin(), commands.end()),
      order_(hal::place_barriers(commands)),
      clock_bits_(clock_bits) {
  if (timing == hal::Timing::on && clock_bits == 0) {
    by_host_.emplace();
  } else if (timing == hal::Timing::on) {
    start_.emplace(context, create_query, destroy_query);
    end_.emplace(context, create_query, destroy_query);
  }
}

bool Recording::waits() const {
  return by_host_ || std::ranges::any_of(commands_, reads_back);
}

void Recording::issue(const Api& gl) {
  if (by_host_) by_host_->start = seconds_when_idle(context_);
  if (start_) gl.glQueryCounter(start_->name(), GL_TIMESTAMP);
  const hal::Launch* before = nullptr;
  // OpenGL orders everything by itself, except what shaders write.
  bool has_launched = false;
  const auto barrier = [&] {
    if (std::exchange(has_launched, false))
      gl.glMemoryBarrier(GL_SHADER_STORAGE_BARRIER_BIT | GL_BUFFER_UPDATE_BARRIER_BIT);
  };
  for (const auto [index, follows_barrier] : order_) {
    const hal::Command& command = commands_[index];
    if (follows_barrier) barrier();
    if (const auto* const launch = std::get_if<hal::Launch>(&command)) {
      has_launched = true;
      issue_launch(gl, *launch, std::exchange(before, launch));
    } else {
      if (reads_back(command)) context_.finish();
      issue_copy(gl, std::get<hal::Copy>(command));
    }
  }
  barrier();
  if (end_) gl.glQueryCounter(end_->name(), GL_TIMESTAMP);
  if (by_host_) by_host_->end = seconds_when_idle(context_);
}

hal::Interval Recording::interval() const {
  if (by_host_) return *by_host_;
  const auto nanoseconds = [this](const std::optional<Object>& query) {
    if (!query) fail<InternalError>("only a timed recording has a time");
    GLuint64 time = 0;
    context_.call(
        [&](const Api& gl) { gl.glGetQueryObjectui64v(query->name(), GL_QUERY_RESULT, &time); });
    return time;
  };
  return hal::Interval::from_ticks(nanoseconds(start_), nanoseconds(end_), clock_bits_, 1e-9);
}

}  // namespace sporkle::opengl
