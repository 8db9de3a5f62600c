# From the repository's root: docker build -f examples/embedding_service/Dockerfile -t embeddings .
FROM python:3.11-slim
RUN --mount=target=/rushlight pip install --no-cache-dir /rushlight && rushlight stand-in
RUN pip install --no-cache-dir sentence-transformers==6.3.0 gunicorn
RUN useradd --create-home service
USER service
WORKDIR /home/service
COPY examples/embedding_service/app.py .
# Put the model in the image, so that a container starts without the network.
RUN python -c "import app"
ENV HF_HUB_OFFLINE=1
CMD ["gunicorn", "--bind", "0.0.0.0:8000", "--timeout", "120", "app:app"]
