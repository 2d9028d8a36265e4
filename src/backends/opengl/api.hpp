// EGL's and OpenGL's functions, found at run time so that one binary runs on machines with no
// driver.
#pragma once

#define EGL_NO_X11
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GL/glcorearb.h>

#include <string_view>
#include <vector>

// clang-format off
#define SPORKLE_OPENGL_FUNCTIONS(X) \
  X(PFNEGLBINDAPIPROC, eglBindAPI) \
  X(PFNEGLCHOOSECONFIGPROC, eglChooseConfig) \
  X(PFNEGLCREATECONTEXTPROC, eglCreateContext) \
  X(PFNEGLDESTROYCONTEXTPROC, eglDestroyContext) \
  X(PFNEGLGETERRORPROC, eglGetError) \
  X(PFNEGLGETPLATFORMDISPLAYEXTPROC, eglGetPlatformDisplayEXT) \
  X(PFNEGLINITIALIZEPROC, eglInitialize) \
  X(PFNEGLMAKECURRENTPROC, eglMakeCurrent) \
  X(PFNEGLQUERYDEVICESEXTPROC, eglQueryDevicesEXT) \
  X(PFNEGLQUERYDEVICESTRINGEXTPROC, eglQueryDeviceStringEXT) \
  X(PFNEGLRELEASETHREADPROC, eglReleaseThread) \
  X(PFNGLATTACHSHADERPROC, glAttachShader) \
  X(PFNGLBINDBUFFERBASEPROC, glBindBufferBase) \
  X(PFNGLBINDBUFFERPROC, glBindBuffer) \
  X(PFNGLBINDBUFFERRANGEPROC, glBindBufferRange) \
  X(PFNGLBUFFERDATAPROC, glBufferData) \
  X(PFNGLBUFFERSTORAGEPROC, glBufferStorage) \
  X(PFNGLBUFFERSUBDATAPROC, glBufferSubData) \
  X(PFNGLCLEARBUFFERDATAPROC, glClearBufferData) \
  X(PFNGLCLIENTWAITSYNCPROC, glClientWaitSync) \
  X(PFNGLCOMPILESHADERPROC, glCompileShader) \
  X(PFNGLCOPYBUFFERSUBDATAPROC, glCopyBufferSubData) \
  X(PFNGLCREATEPROGRAMPROC, glCreateProgram) \
  X(PFNGLCREATESHADERPROC, glCreateShader) \
  X(PFNGLDELETEBUFFERSPROC, glDeleteBuffers) \
  X(PFNGLDELETEPROGRAMPROC, glDeleteProgram) \
  X(PFNGLDELETEQUERIESPROC, glDeleteQueries) \
  X(PFNGLDELETESHADERPROC, glDeleteShader) \
  X(PFNGLDELETESYNCPROC, glDeleteSync) \
  X(PFNGLDISABLEPROC, glDisable) \
  X(PFNGLDISPATCHCOMPUTEPROC, glDispatchCompute) \
  X(PFNGLENABLEPROC, glEnable) \
  X(PFNGLFENCESYNCPROC, glFenceSync) \
  X(PFNGLFLUSHPROC, glFlush) \
  X(PFNGLGENBUFFERSPROC, glGenBuffers) \
  X(PFNGLGENQUERIESPROC, glGenQueries) \
  X(PFNGLGETBUFFERSUBDATAPROC, glGetBufferSubData) \
  X(PFNGLGETDEBUGMESSAGELOGPROC, glGetDebugMessageLog) \
  X(PFNGLGETERRORPROC, glGetError) \
  X(PFNGLGETGRAPHICSRESETSTATUSARBPROC, glGetGraphicsResetStatusARB) \
  X(PFNGLGETINTEGER64VPROC, glGetInteger64v) \
  X(PFNGLGETINTEGERI_VPROC, glGetIntegeri_v) \
  X(PFNGLGETPROGRAMBINARYPROC, glGetProgramBinary) \
  X(PFNGLGETPROGRAMINFOLOGPROC, glGetProgramInfoLog) \
  X(PFNGLGETPROGRAMIVPROC, glGetProgramiv) \
  X(PFNGLGETQUERYIVPROC, glGetQueryiv) \
  X(PFNGLGETQUERYOBJECTUI64VPROC, glGetQueryObjectui64v) \
  X(PFNGLGETSHADERINFOLOGPROC, glGetShaderInfoLog) \
  X(PFNGLGETSTRINGIPROC, glGetStringi) \
  X(PFNGLGETSTRINGPROC, glGetString) \
  X(PFNGLLINKPROGRAMPROC, glLinkProgram) \
  X(PFNGLMAPBUFFERRANGEPROC, glMapBufferRange) \
  X(PFNGLMAXSHADERCOMPILERTHREADSARBPROC, glMaxShaderCompilerThreadsARB) \
  X(PFNGLMEMORYBARRIERPROC, glMemoryBarrier) \
  X(PFNGLPROGRAMBINARYPROC, glProgramBinary) \
  X(PFNGLPROGRAMPARAMETERIPROC, glProgramParameteri) \
  X(PFNGLQUERYCOUNTERPROC, glQueryCounter) \
  X(PFNGLSHADERSOURCEPROC, glShaderSource) \
  X(PFNGLUNIFORM4UIVPROC, glUniform4uiv) \
  X(PFNGLUSEPROGRAMPROC, glUseProgram)
// clang-format on

#define SPORKLE_OPENGL_DECLARE(Type, name) Type name = nullptr;

namespace sporkle::opengl {

/// The addresses do not depend on the context, so one table serves every device.
struct Api {
  /// Throws DeviceError with the reason if there is no usable EGL.
  Api();

  [[nodiscard]] std::vector<EGLDeviceEXT> devices() const;

  /// Throws DeviceError or OutOfMemoryError if the current context has recorded an error.
  void check(std::string_view action) const;

  SPORKLE_OPENGL_FUNCTIONS(SPORKLE_OPENGL_DECLARE)
};

}  // namespace sporkle::opengl
